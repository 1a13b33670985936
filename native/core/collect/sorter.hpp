#pragma once

#include <algorithm>
#include <optional>
#include <queue>
#include <string>
#include <vector>

#include "model/rows.hpp"
#include "util/file.hpp"

namespace longpole {

// Puts rows in order of their start, in bounded memory: full buffers spill as sorted runs, which
// are merged on the way out. All `push` calls come before the first `pop`.
template <class Row>
class Sorter {
 public:
  Sorter(std::string spill_path, size_t buffer_bytes)
      : spill_path_(std::move(spill_path)),
        capacity_(std::max<size_t>(buffer_bytes / sizeof(Row), 2)) {}

  void push(const Row& row) {
    if (rows_.size() == capacity_) spill();
    // Untouched pages cost nothing, and growing by steps would copy.
    if (rows_.empty()) rows_.reserve(capacity_);
    rows_.push_back(row);
  }

  bool pop(Row& row) {
    if (!draining_) start_draining();
    if (runs_.empty()) {
      if (next_key_ == keys_.size()) return release();
      if (next_key_ + 16 < keys_.size()) __builtin_prefetch(&rows_[keys_[next_key_ + 16].index]);
      row = rows_[keys_[next_key_++].index];
      return true;
    }
    if (heads_.empty()) return release();
    std::pop_heap(heads_.begin(), heads_.end(), later);
    Run& run = *heads_.back();
    row = run.rows[run.next++];
    if (run.next < run.rows.size() || refill(run)) {
      std::push_heap(heads_.begin(), heads_.end(), later);
    } else {
      heads_.pop_back();
    }
    return true;
  }

 private:
  struct Key {
    Time start;
    size_t index;
  };
  struct Run {
    int64_t offset;
    size_t unread;
    std::vector<Row> rows;
    size_t next = 0;
  };
  static constexpr size_t kTransferRows = 4096;

  static bool later(const Run* a, const Run* b) {
    const Row &left = a->rows[a->next], &right = b->rows[b->next];
    if (left.start != right.start) return left.start > right.start;
    return right.precedes_at_same_start(left) || (!left.precedes_at_same_start(right) && a > b);
  }

  void sort_buffer() {
    keys_.resize(rows_.size());
    for (size_t i = 0; i < rows_.size(); ++i) keys_[i] = {rows_[i].start, i};
    // A merge sort, because traces come as long sorted stretches.
    std::stable_sort(keys_.begin(), keys_.end(), [this](const Key& a, const Key& b) {
      if (a.start != b.start) return a.start < b.start;
      return rows_[a.index].precedes_at_same_start(rows_[b.index]);
    });
  }

  void spill() {
    if (!spill_) spill_.emplace(File::create(spill_path_));
    sort_buffer();
    runs_.push_back({spill_->appended(), rows_.size()});
    std::vector<Row> block;
    for (const Key& key : keys_) {
      block.push_back(rows_[key.index]);
      if (block.size() == kTransferRows || &key == &keys_.back()) {
        spill_->append(block.data(), block.size() * sizeof(Row));
        block.clear();
      }
    }
    rows_.clear();
  }

  void start_draining() {
    draining_ = true;
    if (runs_.empty()) return sort_buffer();
    spill();
    release();
    for (Run& run : runs_) {
      if (refill(run)) heads_.push_back(&run);
    }
    std::make_heap(heads_.begin(), heads_.end(), later);
  }

  bool refill(Run& run) {
    run.rows.resize(std::min(run.unread, kTransferRows));
    spill_->read(run.offset, run.rows.data(), run.rows.size() * sizeof(Row));
    run.offset += run.rows.size() * sizeof(Row);
    run.unread -= run.rows.size();
    run.next = 0;
    return !run.rows.empty();
  }

  bool release() {
    std::vector<Row>().swap(rows_);
    std::vector<Key>().swap(keys_);
    next_key_ = 0;
    return false;
  }

  std::string spill_path_;
  size_t capacity_;
  std::vector<Row> rows_;
  std::vector<Key> keys_;
  size_t next_key_ = 0;
  std::optional<File> spill_;
  std::vector<Run> runs_;
  std::vector<Run*> heads_;
  bool draining_ = false;
};

}  // namespace longpole

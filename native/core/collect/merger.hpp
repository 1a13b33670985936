#pragma once

#include <algorithm>
#include <numeric>

#include "collect/collector.hpp"

namespace longpole {

// Merges sorted blocks into one order of time. A block is opened only when its first row is due,
// so memory follows the blocks that overlap, not the length of the trace.
template <class Row>
class Merger {
 public:
  static constexpr size_t kMostTies = 1024;

  // Rows that tie come in the order of their blocks here.
  [[gnu::noinline]] explicit Merger(std::vector<BlockRef> blocks)
      : blocks_(std::move(blocks)), unopened_(blocks_.size()), tree_(2, kSpent), cursors_(1) {
    std::iota(unopened_.begin(), unopened_.end(), 0);
    std::ranges::sort(unopened_, std::greater(),
                      [this](uint32_t index) { return first_key(index); });
    find_due();
  }

  // Calls `take` for the next rows: `wanted` of them, or up to kMostTies more, or all that are
  // left.
  template <class Take>
  [[gnu::always_inline]] void next(size_t wanted, Take take) {
    for (size_t given = 0; given < wanted;) {
      const Key least = least_key();
      if (least == kSpent) return;
      const auto slot = static_cast<uint32_t>(least);
      Cursor& cursor = cursors_.data()[slot];
      // A block's rows mostly come some at a time, which the tournament need not see.
      const Time others = first_start_but(slot);
      const Row *row = cursor.at, *const last =
                                      row + std::min<size_t>(cursor.end - row - 1, wanted - given);
      for (; row != last && row->start < others && row->start != row[1].start; ++row) take(*row);
      if (row != cursor.at) {
        given += row - std::exchange(cursor.at, row);
        set(slot, key(row->start, cursor.block, slot));
      } else {
        for (const Row& tied : take_ties()) take(tied), ++given;
      }
    }
  }

  void keep(Archive& archive) { archive(unopened_, tree_, cursors_, free_slots_), find_due(); }

 private:
  // A start, a block and a slot, which compare as one number without a branch.
  using Key = __int128;
  static constexpr Key kSpent = Key{std::numeric_limits<Time>::max()} << 64;
  static constexpr size_t kRowsHeld = 1 << 20;

  struct Cursor {
    const Row *at = nullptr, *end = nullptr;
    uint32_t block = 0;
    size_t taken = 0;
    std::vector<Row> rows;

    void keep(Archive& archive) {
      rows = archive.exchange(std::vector<Row>(at, end));
      at = rows.data(), end = at + rows.size();
      archive(block, taken);
    }
  };

  static Key key(Time start, uint32_t block, uint32_t slot) {
    return Key{start} << 64 | uint64_t{block} << 32 | slot;
  }

  Key first_key(uint32_t index) const {
    return key(blocks_[index].source->placed(blocks_[index].block->first_start), index, 0);
  }

  static Time start_of(Key key) { return static_cast<Time>(key >> 64); }

  void find_due() { due_ = unopened_.empty() ? kSpent : first_key(unopened_.back()); }

  Key least_key() {
    while (due_ < tree_.data()[1]) [[unlikely]]
      open_next();
    return tree_.data()[1];
  }

  Time first_start_but(uint32_t slot) const {
    Time first = start_of(due_);
    for (size_t node = cursors_.size() + slot; node > 1; node /= 2)
      first = std::min(first, start_of(tree_.data()[node ^ 1]));
    return first;
  }

  // The next row and those that start with it, in their order.
  [[gnu::noinline]] std::span<const Row> take_ties() {
    ties_.clear();
    Key least = least_key();
    for (const Time start = start_of(least);
         start_of(least) == start && ties_.size() < kMostTies;) {
      const auto slot = static_cast<uint32_t>(least);
      Cursor& cursor = cursors_.data()[slot];
      ties_.push_back(*cursor.at++);
      const bool has_more = cursor.at != cursor.end || refill(cursor, slot);
      set(slot, has_more ? key(cursor.at->start, cursor.block, slot) : kSpent);
      least = least_key();
    }
    const auto is_before = [](const Row& a, const Row& b) { return a.precedes_at_same_start(b); };
    if (!std::ranges::is_sorted(ties_, is_before)) std::ranges::stable_sort(ties_, is_before);
    return ties_;
  }

  // The tree is a tournament: each node holds the least key below it.
  void set(uint32_t slot, Key least) {
    Key* const tree = tree_.data();
    size_t node = cursors_.size() + slot;
    for (tree[node] = least; node > 1; tree[node /= 2] = least) {
      const Key sibling = tree[node ^ 1];
      least = sibling < least ? sibling : least;
    }
  }

  [[gnu::noinline]] bool refill(Cursor& cursor, uint32_t slot) {
    const BlockRef& from = blocks_[cursor.block];
    const size_t most = std::clamp<size_t>(kRowsHeld / cursors_.size(), 16, 512);
    while (const size_t count = std::min(from.block->rows - cursor.taken, most)) {
      from.source->read(from, std::exchange(cursor.taken, cursor.taken + count), count,
                        cursor.rows);
      cursor.at = cursor.rows.data(), cursor.end = cursor.at + cursor.rows.size();
      if (cursor.at != cursor.end) return true;
    }
    free_slots_.push_back(slot);
    return false;
  }

  [[gnu::noinline]] void open_next() {
    if (free_slots_.empty()) double_slots();
    const uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    Cursor& cursor = cursors_[slot];
    cursor.block = unopened_.back(), cursor.taken = 0;
    unopened_.pop_back(), find_due();
    if (refill(cursor, slot)) set(slot, key(cursor.at->start, cursor.block, slot));
  }

  void double_slots() {
    const size_t slots = cursors_.size();
    const std::vector<Key> leaves(tree_.begin() + slots, tree_.end());
    cursors_.resize(2 * slots);
    tree_.assign(4 * slots, kSpent);
    for (uint32_t slot = 0; slot < slots; ++slot) {
      set(slot, leaves[slot]);
      free_slots_.push_back(2 * slots - 1 - slot);
    }
  }

  std::vector<BlockRef> blocks_;
  std::vector<uint32_t> unopened_;  // the next due is last
  std::vector<Key> tree_;
  std::vector<Cursor> cursors_;
  std::vector<uint32_t> free_slots_ = {0};
  Key due_ = kSpent;  // of the next block to be opened
  std::vector<Row> ties_;
};

}  // namespace longpole

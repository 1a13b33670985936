#pragma once

#include <bit>
#include <memory>

#include "link/queue.hpp"
#include "link/work.hpp"

namespace longpole {

// A thread that is silent for less, or a call that is shorter, is taken not to have waited.
constexpr Time kShortestRest = 50 * kMicrosecond;

// What was read long ago has left the cache, and is fetched this many rows before it is taken.
constexpr size_t kPrefetchedRows = 12;

// A queue's next rows mostly follow in memory.
template <class Row>
void prefetch_after(const Row* row, size_t rows) {
  prefetch(reinterpret_cast<const Row*>(reinterpret_cast<uintptr_t>(row) + rows * sizeof(Row)));
}

// GPU work, before it starts.
struct WorkRow {
  WorkRow(const SpanRow& span, int64_t number) : span(span), number(number) {}

  SpanRow span;
  int64_t number = kUnknown;  // among its clock's rows
  WorkRef work;               // null until something refers to it
};

// A span of a thread, before it starts.
struct HostRow {
  // What few rows have.
  struct Extras {
    int64_t flow = kUnknown;     // that arrives at its start
    int64_t release = kUnknown;  // the flow that ends it
    // Further queries that it is stretched over, and the time between them.
    int64_t repeats = 0;
    Time between_repeats = 0;
  };

  HostRow(const SpanRow& span, int64_t number, Role role)
      : span(span), number(number), role(role) {}

  SpanRow span;
  int64_t number = kUnknown;  // among its clock's rows, unless it is stretched
  Role role = Role::NONE;
  bool in_poll = false;      // it repeats the call before it
  bool is_light = false;     // a short call that does no more than launch
  bool owns_id : 1 = false;  // what carries its correlation id belongs to it
  bool has_id : 1 = false;   // it did when it was read
  uint32_t older = 0;        // the row before it in its bucket
  CallRef call;              // null until something refers to it
  WorkRow* work = nullptr;   // its only one, while `call` is null
  HostRow* next = nullptr;   // on its track, if that is read yet
  std::unique_ptr<Extras> extras;

  Time next_start() const { return next ? next->span.start : kNever; }
  int64_t flow() const { return extras ? extras->flow : kUnknown; }
  int64_t release() const { return extras ? extras->release : kUnknown; }
  Extras& extend() { return *(extras ? extras : extras = std::make_unique<Extras>()); }
};

// The rows that have been read, which can be found by correlation id. Each bucket's rows are
// chained from its newest, so a row that leaves the queue needs no removing. Chains hold the low
// bits of rows' numbers; a stale one may lead to a row of another bucket, which does no harm.
class HostRows : public Queue<HostRow> {
 public:
  HostRow* owner_of(int64_t correlation) const {
    if (correlation > highest_id_) return nullptr;
    uint32_t number = newest(correlation);
    for (size_t before = size(), place;
         (place = number - static_cast<uint32_t>(first_number())) < before; before = place) {
      HostRow& row = (*this)[place];
      if (row.span.correlation == correlation && row.owns_id) return &row;
      number = row.older;
    }
    return nullptr;
  }

  // Makes the last row the owner of its id.
  void index_last(HostRow& row) { index(row, end_number() - 1); }

  void make_room(size_t more) {
    if (size() + more <= mask_ + 1) return;
    mask_ = std::bit_ceil(size() + more) - 1;
    newest_ = std::make_unique<uint32_t[]>(mask_ + 1);
    for (uint64_t number = first_number(); number < end_number(); ++number) {
      if (numbered(number).owns_id) index(numbered(number), number);
    }
  }

 private:
  // Neighbouring ids, as calls mostly have, share lines of the cache.
  uint32_t& newest(uint64_t id) const {
    return newest_.get()[(id + ((id >> 17) * 0x9E3779B97F4A7C15ULL >> 32)) & mask_];
  }

  void index(HostRow& row, uint32_t number) {
    row.older = std::exchange(newest(row.span.correlation), number);
    highest_id_ = std::max(highest_id_, row.span.correlation);
    row.owns_id = row.has_id = true;
  }

  size_t mask_ = 0;
  std::unique_ptr<uint32_t[]> newest_ = std::make_unique<uint32_t[]>(1);
  int64_t highest_id_ = std::numeric_limits<int64_t>::min();
};

}  // namespace longpole

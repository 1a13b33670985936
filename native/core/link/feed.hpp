#pragma once

#include <array>
#include <functional>
#include <span>

#include "model/rows.hpp"

namespace longpole {

// Rows of one clock in order of time, fetched a batch at a time; an empty batch is the last.
template <class Row>
class Feed {
 public:
  // A column for each of the row's fields. They last until the next batch is fetched.
  struct Batch {
    std::array<const void*, std::tuple_size_v<decltype(Row::fields())>> columns{};
    const Time* starts = nullptr;
    size_t rows = 0;
  };
  explicit Feed(std::function<Batch()> fetch) : fetch_(std::move(fetch)) {}

  void open() { fetch(); }
  Time next_start() const { return next_start_; }
  int64_t next_number() const { return earlier_rows_ + next_; }

  // A field of all rows of the batch.
  template <auto member>
  auto column() const {
    using Type = std::remove_cvref_t<decltype(Row().*member)>;
    const void* values = nullptr;
    each_field<Row>([&]<class Other>(size_t field, Other Row::* other) {
      if constexpr (std::is_same_v<Type, Other>)
        values = other == member ? batch_.columns[field] : values;
    });
    return std::span(static_cast<const Type*>(values), batch_.rows);
  }

  // Of the next row.
  template <auto member>
  auto peek() const {
    return column<member>().data()[next_];
  }

  Row read() const { return row_of(batch_, next_); }

  // Offers the batch's next rows to `takes(row, number)`, all but its last, until one is refused.
  // Gives how many were taken.
  template <class Takes>
  size_t offer(size_t most, Takes takes) {
    const size_t first = next_, end = std::min(first + most, batch_.rows - 1);
    const Batch batch = batch_;
    size_t at = first;
    for (; at < end && takes(row_of(batch, at), earlier_rows_ + at); ++at) {
      if (at % kRowsALine == 0) prefetch_row(batch, at + kPrefetchedRows);
    }
    next_ = at, next_start_ = batch.starts[at];
    return at - first;
  }

  // Says whether that began another batch.
  bool advance() {
    if (++next_ == batch_.rows) return fetch(), true;
    next_start_ = batch_.starts[next_];
    return false;
  }

 private:
  // Another core has just written them.
  static constexpr size_t kRowsALine = 8, kPrefetchedRows = 64;

  static void prefetch_row(const Batch& batch, size_t at) {
    each_field<Row>([&]<class Type>(size_t field, Type Row::*) {
      const auto column = reinterpret_cast<uintptr_t>(batch.columns[field]);
      __builtin_prefetch(reinterpret_cast<const void*>(column + at * sizeof(Type)));
    });
  }

  static Row row_of(const Batch& batch, size_t at) {
    Row row;
    each_field<Row>([&]<class Type>(size_t field, Type Row::* member) {
      row.*member = static_cast<const Type*>(batch.columns[field])[at];
    });
    return row;
  }

  [[gnu::noinline]] void fetch() {
    earlier_rows_ += batch_.rows;
    batch_ = fetch_(), next_ = 0;
    next_start_ = batch_.rows > 0 ? batch_.starts[0] : kNever;
  }

  Time next_start_ = kNever;
  size_t next_ = 0;
  int64_t earlier_rows_ = 0;
  Batch batch_;
  std::function<Batch()> fetch_;
};

}  // namespace longpole

#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "model/field_index.hpp"
#include "parquet/pages.hpp"

namespace longpole {

// The rows of one row group, a column for each field. It is used again and again, as fresh memory
// would cost more than filling it does.
class ColumnBuffer {
 public:
  Time first_start = 0, last_end = kLongAgo;

  size_t rows() const { return rows_; }
  void clear() {
    rows_ = 0, last_end = kLongAgo;
    for (Column& column : columns_) column.range = {};
  }

  // Narrow fields are widened to 32 bits, as in Parquet; doubles are kept as their bits.
  bool is_wide(size_t field) const { return columns_.at(field).is_wide; }
  Range range(size_t field) const { return columns_[field].range; }
  std::span<const int64_t> wide(size_t field) const { return {columns_[field].wide.data(), rows_}; }
  std::span<const int32_t> narrow(size_t field) const {
    return {columns_[field].narrow.data(), rows_};
  }

  // The column of one field of the rows' type.
  template <class Row, class Type>
  auto* column_of(Type Row::* member) {
    Column& column = columns_.at(field_index(member));
    if constexpr (sizeof(Type) == 8) {
      return column.wide.data();
    } else {
      return column.narrow.data();
    }
  }

  template <class Row, class Type>
  void set_range(Type Row::* member, Range range) {
    columns_.at(field_index(member)).range = range;
  }

  template <class Row>
  void append(std::span<const Row> rows) {
    const size_t first = rows_;
    append_up_to<Row>(rows.size(), [&](auto put) { std::ranges::for_each(rows, put); });
    widen_ranges<Row>(first);
  }

  // `give(put)` puts at most so many rows. The ranges are then still to be widened.
  template <class Row, class Give>
  void append_up_to(size_t most, Give give) {
    constexpr size_t kFields = std::tuple_size_v<decltype(Row::fields())>;
    columns_.resize(std::max(columns_.size(), kFields));
    int64_t* wide[kFields];
    int32_t* narrow[kFields];
    each_field<Row>([&]<class Type>(size_t field, Type Row::*) {
      Column& column = columns_[field];
      if ((column.is_wide = sizeof(Type) == 8)) {
        wide[field] = room(column.wide, most);
      } else {
        narrow[field] = room(column.narrow, most);
      }
    });
    size_t count = 0;
    give([&](const Row& row) {
      each_field<Row>([&]<class Type>(size_t field, Type Row::* member) {
        if constexpr (sizeof(Type) == 8) {
          wide[field][count] = std::bit_cast<int64_t>(row.*member);
        } else {
          narrow[field][count] = static_cast<int32_t>(row.*member);
        }
      });
      ++count;
    });
    if (rows_ == 0 && count > 0) first_start = *column_of(&Row::start);
    rows_ += count;
  }

  // By the rows from `first` on.
  template <class Row>
  void widen_ranges(size_t first) {
    each_field<Row>([&]<class Type>(size_t field, Type Row::* member) {
      columns_[field].range.widen(column_of(member) + first, rows_ - first);
    });
  }

 private:
  struct Column {
    bool is_wide = false;
    Range range;
    std::vector<int64_t> wide;
    std::vector<int32_t> narrow;
  };

  template <class Type>
  Type* room(std::vector<Type>& values, size_t more) const {
    if (values.size() < rows_ + more) values.resize(rows_ + more);
    return values.data() + rows_;
  }

  std::vector<Column> columns_;
  size_t rows_ = 0;
};

}  // namespace longpole

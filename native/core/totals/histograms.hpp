#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "model/rows.hpp"
#include "util/flat_map.hpp"

namespace longpole {

// How many durations of one name, or one track, lie within 0.8 % of `ns`.
struct HistogramRow {
  int32_t key = 0;
  Kind kind = Kind::RANGE;
  Time ns = 0;
  int64_t count = 0;

  static constexpr auto fields() {
    using Self = HistogramRow;
    return std::tuple{LONGPOLE_FIELD(key), LONGPOLE_FIELD(kind), LONGPOLE_FIELD(ns),
                      LONGPOLE_FIELD(count)};
  }
};

// Histograms of durations by key and kind: a table for the busiest, and a map for the rest.
class Histograms {
  // Each doubling is cut into 64 buckets, and a table reaches past a minute. Its last counter is
  // for all beyond that, and is always full, as are all of the first table's.
  static constexpr int kFineBits = 6;
  static constexpr size_t kTableBuckets = 32 << kFineBits, kMostTables = 8192;

 public:
  using Table = uint16_t;
  static constexpr Table kNoTable = 0;
  static constexpr uint16_t kFull = UINT16_MAX;

  static uint32_t bucket_of(Time ns) {
    const int shift = std::bit_width(static_cast<uint64_t>(ns) | 1 << kFineBits) - (kFineBits + 1);
    return (shift << kFineBits) + (ns >> shift);
  }

  // None once there are too many.
  Table table_for(int32_t key, Kind kind) {
    if (const Table* known = tables_.find(key_of(key, kind, 0))) return *known;
    if (tables_.size() == kMostTables) return kNoTable;
    const auto next = static_cast<Table>(tables_.size() + 1);
    counts_.resize(counts_.size() + kTableBuckets), counts_.back() = kFull;
    return tables_[key_of(key, kind, 0)] = next;
  }

  // It may simply be raised, unless it is full.
  uint16_t& counter(Table table, uint32_t bucket) {
    return counts_.data()[table * kTableBuckets + std::min<size_t>(bucket, kTableBuckets - 1)];
  }

  [[gnu::noinline]] void count(Table table, int32_t key, Kind kind, uint32_t bucket) {
    uint16_t& own = counter(table, bucket);
    if (own < kFull) return void(++own);
    const bool is_own = table != kNoTable && bucket < kTableBuckets - 1;
    rare_[key_of(key, kind, bucket)] += 1 + (is_own ? std::exchange(own, 0) : 0);
  }

  // A bucket may come twice.
  std::vector<HistogramRow> rows() const {
    std::vector<HistogramRow> rows;
    const auto add = [&](uint64_t key, int64_t count) {
      if (count == 0) return;
      rows.push_back({int32_t(key >> 32), Kind(key >> 16 & 0xFF), middle_of(key & 0xFFFF), count});
    };
    rare_.for_each(add);
    tables_.for_each([&](uint64_t key, Table table) {
      for (size_t i = 0; i < kTableBuckets - 1; ++i)
        add(key | i, counts_[table * kTableBuckets + i]);
    });
    return rows;
  }

  void keep(auto& archive) { archive(tables_, counts_, rare_); }

 private:
  static uint64_t key_of(int32_t key, Kind kind, uint32_t bucket) {
    return pair_key(key, static_cast<uint32_t>(kind) << 16 | bucket);
  }

  static Time middle_of(uint32_t bucket) {
    const int shift = std::max<int>((bucket >> kFineBits) - 1, 0);
    return (Time{bucket - (shift << kFineBits)} << shift) + (Time{1} << shift) / 2;
  }

  FlatMap<Table> tables_;
  // Narrow, to fit the processor's cache; they carry into `rare_`.
  std::vector<uint16_t> counts_ = std::vector<uint16_t>(kTableBuckets, kFull);
  FlatMap<int64_t> rare_;
};

}  // namespace longpole

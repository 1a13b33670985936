#include "zoom/indexer.hpp"

#include "parquet/pages.hpp"
#include "zoom/merger.hpp"
#include "zoom/sums.hpp"

namespace longpole::zoom {
namespace {

// A query that is finer than a group's finest level reads its rows. That level has up to 2^10
// buckets, so that a screen then shows few groups. It has down to 2^7, to keep the index small.
constexpr int kMostBucketBits = 10, kFewestBucketBits = 7;
constexpr size_t kRowsAnItem = 16, kTrialRows = 1 << 13;
constexpr int kLevelStep = 2;
constexpr int64_t kLargestTable = 1 << 15;
constexpr int kRowBits = 20;
constexpr uint64_t kRowMask = (1 << kRowBits) - 1;

Range range_of(const int32_t* values, size_t count) {
  Range range;
  range.widen(values, count);
  return range;
}

template <class Rows>
auto merged(const Rows& rows, Range tracks, int level) {
  std::vector<Wanted> wanted;
  for (int64_t track = tracks.least; track <= tracks.most; ++track)
    wanted.push_back({int32_t(track)});
  Merger<typename Rows::Item> merger(wanted, level, kDeepestNesting, SIZE_MAX);
  merger.add_rows(rows);
  return merger.items();
}

// The same for spans, in fewer instructions, as every import pays for this loop.
std::vector<Cell> merged(const SpanRows& given, Range tracks, int level) {
  const SpanRows rows = given;
  const size_t count = rows.start.size();
  const Range depths = range_of(rows.depth, count);
  const int64_t height = depths.most + 1, lanes = (tracks.most - tracks.least + 1) * height;
  if (depths.least < 0 || lanes > std::min<int64_t>(kLargestTable, count) || count > kRowMask ||
      level > 63 - kRowBits) {
    return merged<SpanRows>(rows, tracks, level);
  }
  struct Run {
    int64_t bucket = INT64_MIN;
    Time busy = 0;
    uint64_t longest = 0;  // its duration, and then its row, inverted so that the first wins a tie
    uint32_t first = 0, last = 0, count = 0;
  };
  std::vector<Run> open(lanes);
  std::vector<std::vector<Run>> closed(lanes);
  const auto begin = [&](size_t lane, uint32_t i) __attribute__((noinline)) {
    if (open[lane].count) closed[lane].push_back(open[lane]);
    const bool is_alone = given.dur[i] >> level;
    const uint64_t longest = uint64_t(given.dur[i]) << kRowBits | (i ^ kRowMask);
    open[lane] = {is_alone ? INT64_MIN : given.start[i] >> level, given.dur[i], longest, i, i, 1};
  };
  Run* const runs = open.data();
  const Time* const starts = rows.start.data();
  for (size_t i = 0; i < count; ++i) {
    const size_t lane = (rows.track[i] - tracks.least) * height + rows.depth[i];
    const uint64_t dur = rows.dur[i];
    Run& run = runs[lane];
    if ((starts[i] >> level ^ run.bucket) | dur >> level) [[unlikely]] {
      begin(lane, i);
    } else {
      run.busy += dur, run.last = i, ++run.count;
      run.longest = std::max(run.longest, dur << kRowBits | (i ^ kRowMask));
    }
  }
  size_t total = lanes;
  for (const auto& own : closed) total += own.size();
  std::vector<Cell> cells;
  cells.reserve(total);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    if (open[lane].count) closed[lane].push_back(open[lane]);
    for (const Run& run : closed[lane]) {
      Cell& cell = cells.emplace_back(rows[~run.longest & kRowMask]);
      cell.start = starts[run.first], cell.end = rows.end(run.last);
      cell.count = run.count, cell.busy = run.busy;
    }
  }
  return cells;
}

template <class Item, class Joins>
void merge_neighbours(std::vector<Item>& items, Joins joins) {
  size_t kept = 0;
  for (const Item& item : items) {
    Item* const last = kept ? &items.data()[kept - 1] : nullptr;
    if (last && last->track == item.track && last->depth == item.depth && joins(*last, item)) {
      last->absorb(item);
    } else {
      items.data()[kept++] = item;
    }
  }
  items.resize(kept);
}

template <class Item>
void coarsen(std::vector<Item>& items, int level) {
  merge_neighbours(items, [level](const Item& a, const Item& b) {
    const Time ns = Time{1} << level;
    return a.start >> level == b.start >> level && !a.stands_alone(ns) && !b.stands_alone(ns);
  });
}

template <class Item, class Put>
void add_block(IndexedGroup<Item>& group, int level, Put put_rows) {
  const size_t before = group.bytes.size();
  put_rows(group.bytes);
  group.levels.push_back(level), group.sizes.push_back(group.bytes.size() - before);
}

template <class Item>
void add_items(IndexedGroup<Item>& group, int level, const std::vector<Item>& items) {
  add_block(group, level, [&](Bytes& out) { put_items<Item>(out, items); });
}

template <class Rows>
auto index_levels(const Rows& rows, Range tracks, bool with_exact) {
  using Item = Rows::Item;
  IndexedGroup<Item> group;
  if (with_exact) add_items(group, 0, merged(rows, tracks, 0));
  const int bits = std::bit_width<uint64_t>(rows.start.back() - rows.start.front());
  int level = std::max(bits - kMostBucketBits, 1);
  const auto few_items_of = [&](const Rows& some) {
    std::vector<Item> items = merged(some, tracks, level);
    while (items.size() * kRowsAnItem > some.start.size() && level < bits - kFewestBucketBits)
      coarsen(items, ++level);
    return items;
  };
  // A level that is too fine is slow to make, and the first rows mostly tell which one is not.
  if (Rows first = rows; rows.start.size() >= 4 * kTrialRows)
    first.start = rows.start.first(kTrialRows), few_items_of(first);
  std::vector<Item> items = few_items_of(rows);
  add_items(group, level, items);
  for (size_t last_size = items.size(); level < std::min(bits, 60);) {
    coarsen(items, level += kLevelStep);
    if (items.size() * 2 <= last_size) add_items(group, level, items), last_size = items.size();
  }
  merge_neighbours(items, [](const Item&, const Item&) { return true; });
  group.lanes = std::move(items);
  return group;
}

// Gives the first row that has no sum yet, or is of the tail. Alone, it stays in registers.
[[gnu::noinline]] size_t add_to_known_sums(const SpanRows& given, size_t i, Sum* table,
                                           int64_t origin, int64_t width) {
  const SpanRows rows = given;
  for (const Time last_start = rows.start.back(); i < rows.start.size(); ++i) {
    Sum& sum = table[origin + rows.track[i] * width + rows.name[i]];
    if (rows.end(i) > last_start || sum.kind != rows.kind[i]) break;
    sum.add(1, rows.dur[i], rows.dur[i]);
  }
  return i;
}

// In order of track; the rest of the rows go to `tail`. A table with a place for each track and
// name is quicker than hashing, where it is small.
std::vector<Sum> sum_by_name(const SpanRows rows, Range tracks, std::vector<Cell>& tail) {
  const size_t count = rows.start.size();
  const Range names = range_of(rows.name, count);
  const int64_t width = names.most - names.least + 1,
                size = (tracks.most - tracks.least + 1) * width;
  const bool has_table = size <= std::min<int64_t>(kLargestTable, count);
  std::vector<Sum> sums(has_table ? size : 0, {.kind = -1});
  FlatMap<Sum> others;
  const auto look_up = [&](Sum* place, Sum fresh) __attribute__((noinline)) {
    if (!place || place->count)
      place = &others[pair_key(fresh.track * kKinds + fresh.kind, fresh.name)];
    if (place->count == 0) *place = fresh;
    return place;
  };
  const auto place_of = [=](int64_t track, int64_t name) {
    return (track - tracks.least) * width + name - names.least;
  };
  for (size_t i = 0; i < count; ++i) {
    if (has_table && (i = add_to_known_sums(rows, i, sums.data(), place_of(0, 0), width)) == count)
      break;
    const int32_t track = rows.track[i], name = rows.name[i], kind = rows.kind[i];
    if (rows.end(i) > rows.start.back()) {
      tail.push_back(rows[i]);
      continue;
    }
    Sum* sum = has_table ? &sums[place_of(track, name)] : nullptr;
    if (!sum || sum->kind != kind) sum = look_up(sum, {.track = track, .name = name, .kind = kind});
    sum->add(1, rows.dur[i], rows.dur[i]);
  }
  std::erase_if(sums, [](const Sum& sum) { return sum.count == 0; });
  others.for_each([&](uint64_t, const Sum& sum) { sums.push_back(sum); });
  if (others.size()) std::ranges::stable_sort(sums, {}, &Sum::track);
  return sums;
}

}  // namespace

IndexedGroup<Cell> index_group(const SpanRows& rows, bool with_exact) {
  const Range tracks = range_of(rows.track, rows.start.size());
  IndexedGroup<Cell> group = index_levels(rows, tracks, with_exact);
  std::vector<Cell> tail;
  const std::vector<Sum> sums = sum_by_name(rows, tracks, tail);
  std::ranges::stable_sort(tail, {},
                           [](const Cell& cell) { return pair_key(cell.track, cell.depth); });
  add_items(group, kTail, tail);
  add_block(group, kSums, [&](Bytes& out) { put_sums(out, sums); });
  return group;
}

IndexedGroup<Reading> index_group(const CounterRows& rows, bool with_exact) {
  auto group = index_levels(rows, range_of(rows.track, rows.start.size()), with_exact);
  std::vector<Reading> tail;
  for (const Reading& lane : group.lanes) tail.push_back(lane.last_sample());
  add_items(group, kTail, tail);
  return group;
}

}  // namespace longpole::zoom

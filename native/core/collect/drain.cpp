#include "collect/drain.hpp"

#include <optional>

#include "collect/merger.hpp"
#include "util/vectorized.hpp"

namespace longpole {
namespace {

// Few enough to stay in the processor's cache from the merge to the columns.
constexpr size_t kMergedRows = 512;

LONGPOLE_WIDELY_VECTORIZED Time last_end(const Time* starts, const Time* durs, size_t count) {
  Time last = kLongAgo;
  for (size_t i = 0; i < count; ++i) last = std::max(last, starts[i] + durs[i]);
  return last;
}

LONGPOLE_WIDELY_VECTORIZED void number(int64_t* ids, size_t count, int64_t first) {
  for (size_t i = 0; i < count; ++i) ids[i] = ids[i] == kNoId ? first + int64_t(i) : ids[i];
}

template <class Row>
class TableDrain final : public Drain {
 public:
  int64_t add(const Collector& source, int32_t track) override {
    int64_t rows = 0;
    for (const BlockRef& block : source.blocks<Row>(track)) {
      rows += blocks_.emplace_back(block).block->rows;
    }
    return rows;
  }

  [[gnu::flatten]] void fill(ColumnBuffer& buffer, size_t wanted, int64_t first_id) override {
    if (!merger_) merger_.emplace(std::move(blocks_));
    buffer.clear();
    while (buffer.rows() < wanted) {
      const size_t first = buffer.rows(), some = std::min(kMergedRows, wanted - first);
      buffer.append_up_to<Row>(some + Merger<Row>::kMostTies,
                               [&](auto put) { merger_->next(some, put); });
      const size_t count = buffer.rows() - first;
      if (count == 0) return;
      const Time* starts = buffer.column_of(&Row::start) + first;
      buffer.last_end = std::max(buffer.last_end, starts[count - 1]);
      if constexpr (requires { Row().dur; }) {
        const Time end = last_end(starts, buffer.column_of(&Row::dur) + first, count);
        buffer.last_end = std::max(buffer.last_end, end);
      }
      if constexpr (requires { Row().id; })
        number(buffer.column_of(&Row::id) + first, count, first_id + given_);
      given_ += count;
      buffer.widen_ranges<Row>(first);
    }
  }

  void keep(Archive& archive) override {
    if (!merger_) merger_.emplace(std::move(blocks_));
    archive(*merger_, given_);
  }

 private:
  std::vector<BlockRef> blocks_;
  std::optional<Merger<Row>> merger_;
  int64_t given_ = 0;
};

}  // namespace

std::unique_ptr<Drain> Drain::of(std::string_view table) {
  if (table == "spans") return std::make_unique<TableDrain<SpanRow>>();
  if (table == "operations") return std::make_unique<TableDrain<OperationRow>>();
  if (table == "instants") return std::make_unique<TableDrain<InstantRow>>();
  if (table == "counters") return std::make_unique<TableDrain<CounterRow>>();
  if (table == "messages") return std::make_unique<TableDrain<MessageRow>>();
  throw std::invalid_argument("there is no such table");
}

}  // namespace longpole

#include "graph/tape_reader.hpp"

#include "graph/graph.hpp"

namespace longpole {
namespace {

template <bool sieves>
struct Keeping {
  Point* next;
  const uint8_t* wanted_contexts;
  const int64_t* last_span;
  bool keeps_work_ends;

  void take(const Point& point) { *next++ = point; }
  bool takes_work(const Point&, Source, Source) { return false; }
  void take_plain(const Point& point) {
    if (!sieves || (point.out != kNoSlot && (keeps_work_ends || !point.on_device)) ||
        wanted_contexts[point.context] || point.span == last_span[point.track]) {
      take(point);
    }
  }
};

}  // namespace

void TapeReader::skim() {
  sieve_ = std::make_shared<Sieve>(std::vector<uint8_t>(graph_->contexts),
                                   std::vector(graph_->process_of.size(), kUnknown));
  skims_ = true;
}

[[gnu::noinline]] std::span<const tape_format::PageHead> TapeReader::open(const TapeBlock& block) {
  if (block_ == &block) return pages_of(input_);
  const TapeBlock* before = std::exchange(block_, nullptr);
  const int64_t step = before ? &block - before : 0;
  run_ = std::abs(step) != 1 ? 0 : run_ * step > 0 ? run_ + step : step;
  input_ = {}, page_ = kNoPage;
  shard_ = &graph_->shards.at(block.shard);
  block_number_ = &block - graph_->blocks.data(), tracks_ = graph_->process_of.size();
  if (block.packed_bytes) {
    if (ahead_.empty() || ahead_.front().first != &block) ahead_ = {{&block, shard_->fetch(block)}};
    // A short window should not pay for blocks beyond it.
    if (std::abs(run_) >= 2) fetch_ahead(block, step);
    const Fetching fetching = std::move(ahead_.front().second);
    ahead_.erase(ahead_.begin());
    input_ = fetching();
  } else {
    load(block);
  }
  block_ = &block;
  graph_->points_read.fetch_add(block.points, std::memory_order_relaxed);
  return pages_of(input_);
}

[[gnu::noinline]] std::span<const Point> TapeReader::read(size_t page) {
  if (page_ == page) return {points_.data(), kept_};
  const tape_format::PageHead& head = pages_of(input_)[page];
  hold_at_least(points_, head.points);
  Point* const first = points_.data();
  kept_ = (sieve_ ? decode(page, Keeping<true>{first, sieve_->contexts.data(),
                                               sieve_->last_span.data(), skims_})
                        .next
                  : decode(page, Keeping<false>{first}).next) -
          first;
  if (head.is_loose && !skims_) order_.sort(points_, kept_);
  page_ = page;
  return {points_.data(), kept_};
}

void TapeReader::load(const TapeBlock& block) {
  bytes_.resize(block.bytes);
  shard_->file->read(block.offset, bytes_.data(), bytes_.size());
  // Decoding trusts these bytes, slots and all.
  if (tape_format::checksum(bytes_) != block.checksum) refuse_damaged_graph();
  input_ = {bytes_};
}

void TapeReader::fetch_ahead(const TapeBlock& block, int direction) {
  const std::span<const TapeBlock> all = graph_->blocks;
  while (std::ssize(ahead_) <= graph_->blocks_ahead) {
    const size_t index = ahead_.back().first - all.data() + direction;
    if (index >= all.size() || all[index].tape != block.tape) return;
    ahead_.emplace_back(&all[index], shard_->fetch(all[index]));
  }
}

}  // namespace longpole

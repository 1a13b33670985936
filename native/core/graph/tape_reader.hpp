#pragma once

#include "graph/page_decoder.hpp"
#include "graph/time_order.hpp"

namespace longpole {

struct Graph;

// Lets a reader leave out the points that merely follow the one before them.
struct Sieve {
  std::vector<uint8_t> contexts;   // whose points are all kept
  std::vector<int64_t> last_span;  // by track: likewise
};

enum class Direction { FORWARD, BACKWARD };

// Gives a graph's points a page at a time. Once packed blocks are opened in a row, in either
// direction, other threads fetch the next ones meanwhile.
class TapeReader {
 public:
  TapeReader(const Graph& graph, bool with_inferred)
      : graph_(&graph), with_inferred_(with_inferred) {}
  TapeReader(TapeReader&&) = default;

  // For the pages that are not yet decoded.
  void use_sieve(std::shared_ptr<const Sieve> sieve) { sieve_ = std::move(sieve); }
  // From now on, it gives only GPU work and the points that an edge may start or end at, and those
  // as they were written: each after its sources, and the GPUs' in order of time.
  void skim();

  // Takes one of the graph's blocks, and gives its pages.
  std::span<const tape_format::PageHead> open(const TapeBlock& block);
  // Of the open block, in order of time. The points last until another page is read.
  std::span<const Point> read(size_t page);

  // Keeps no points, but hands them to a sink of PageDecoder's. That must be a cheap copy.
  template <class Sink>
  [[gnu::noinline, gnu::flatten]] Sink decode(size_t page, Sink sink) {
    page_ = kNoPage;
    open_page_.open(input_, page);
    return tape_format::PageDecoder(open_page_, *shard_, tracks_, block_number_, with_inferred_,
                                    sink)
        .run();
  }

  template <Direction direction = Direction::FORWARD, class Visit>
  void each_point(const TapeBlock& block, Visit visit) {
    constexpr bool kForward = direction == Direction::FORWARD;
    const size_t pages = open(block).size();
    for (size_t page = 0; page < pages; ++page) {
      const std::span<const Point> points = read(kForward ? page : pages - 1 - page);
      for (size_t i = 0; i < points.size(); ++i)
        visit(points.data()[kForward ? i : points.size() - 1 - i]);
    }
  }

 private:
  static constexpr size_t kNoPage = -1;

  void load(const TapeBlock& block);
  void fetch_ahead(const TapeBlock& block, int direction);

  const Graph* graph_;
  bool with_inferred_, skims_ = false;
  std::shared_ptr<const Sieve> sieve_;
  const TapeBlock* block_ = nullptr;
  const Shard* shard_ = nullptr;
  int32_t block_number_ = 0, tracks_ = 0;
  size_t page_ = kNoPage;
  int64_t run_ = 0;  // of blocks opened in a row; below 0 if backwards
  std::vector<uint8_t> bytes_;
  BlockInput input_;
  OpenPage open_page_;
  std::vector<Point> points_;
  TimeOrder order_;
  size_t kept_ = 0;
  std::vector<std::pair<const TapeBlock*, Fetching>> ahead_;
};

}  // namespace longpole

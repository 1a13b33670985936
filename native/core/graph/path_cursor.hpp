#pragma once

#include "graph/graph.hpp"

namespace longpole {

// Moves backwards from a point to one of its sources, from tape to tape. Only the blocks on its way
// are decoded. A point lasts until the next move, which gives null on leaving the window.
class PathCursor {
 public:
  PathCursor(const Graph& graph, const Window& window) : graph_(graph), window_(window) {
    for (int32_t tape = 0; tape < graph.tapes; ++tape) readers_.push_back(graph.reader());
  }

  // The latest start or end among the window's last spans.
  const Point* go_to_end(Side side) { return go_to_end(window_, side); }
  const Point* go_to_end(const Window& window, Side side);

  // A junction's last contributor.
  const Point* go_to_junction(int64_t junction, int32_t process, Time time);

  // Along an edge of the current point, or with none to its own predecessor.
  const Point* go_back(const Point& point, const Edge* edge);

  // Follows the path through a whole page, from what last fills a slot there. Gives the slot in
  // which it goes on before the page, or kNoSlot if it ends.
  using CrossPage = std::function<int32_t(TapeReader&, size_t page, size_t points, int32_t slot)>;
  // The same through any number of the last blocks, which it drops.
  using CrossBlocks =
      std::function<int32_t(TapeReader&, std::span<const TapeBlock>&, int32_t slot)>;
  // From now on, `go_back` leaves to the first the pages that meet no other tape. The second is
  // tried once, after some blocks of nothing else.
  void cross_by(CrossPage page, CrossBlocks blocks) {
    cross_ = std::move(page), cross_blocks_ = std::move(blocks);
  }

 private:
  void seek(int32_t tape, Time time);
  bool open_earlier(Time earliest);
  bool read_earlier(Time earliest);
  [[gnu::noinline]] int32_t cross_pages(int32_t slot);
  template <class Fits>
  const Point* find(Time earliest, Fits fits);

  const Graph& graph_;
  const Window& window_;
  std::vector<TapeReader> readers_;
  CrossPage cross_;
  CrossBlocks cross_blocks_;
  int32_t tape_ = 0;
  // What lies before the cursor on its tape.
  std::span<const TapeBlock> blocks_;
  std::span<const tape_format::PageHead> pages_;
  std::span<const Point> points_;
  Time earliest_hop_ = kNever;
  int64_t idle_hops_ = 0;
};

}  // namespace longpole

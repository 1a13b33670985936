#pragma once

#include <vector>

#include "cluster/skeleton.hpp"
#include "graph/interleaving.hpp"
#include "graph/junction_shifts.hpp"
#include "graph/scaling.hpp"

namespace longpole {

// Moves each point to the latest of its sources plus that edge's lag, in many scenarios at once.
// It keeps how far points move, not their times, so what precedes the window needs no state.
class Replay {
 public:
  // With `keeps_path` it remembers what held each point up in the first scenario.
  Replay(const Graph& graph, Window window, size_t scenarios, bool with_inferred, Balance balance,
         bool keeps_path);

  // Goes through the points up to and at `until`.
  void advance(Time until, Changes changes);

  // How far the window's end has moved in each scenario.
  std::vector<double> end_shifts() const;

  // From now on it takes junctions as unknowns, and gives bones in place of the end's shifts.
  void condense() { skeleton_ = std::make_shared<Skeleton>(graph_.slots, width_); }
  Bones take_bones() { return skeleton_ ? skeleton_->take_bones() : Bones{}; }

  const Window& window() const { return window_; }
  // These are of the first scenario, once the replay is over.
  Window ending_window() const;
  Binding bind(const Point& point) const;
  double factor(int32_t process, int32_t context, Time time, bool is_long) const;

 private:
  // A point that something else holds up than in the trace.
  struct Detour {
    int32_t point;
    int32_t edge;  // -1 for its own predecessor
  };
  struct Stage {
    Time until;
    Changes changes;
  };

  template <bool is_lone>
  struct ShortCuts;

  void sweep(Time until);
  void visit_page(TapeReader& reader, size_t page);
  void visit_apart(const Point& point);
  void grow_apart(int32_t track, int32_t slot, int32_t context, Time end, Time length);
  bool is_ready(const Point& point);
  void visit(const Point& point);
  void visit_waiting(const Point& point);
  void condense_outputs(const Point& point);
  void condense_source(const Point& point, const Edge& edge, double slack);
  void take_source(const Point& point, const Edge& edge);
  void add_growth(double* shifts, int32_t context, Time time, double work, bool is_long) const;
  void grow(double* shifts, int32_t context, Time end, Time length) const;
  void grow_parts(double* shifts, const Point& point, int32_t context, Time stretch) const;
  const double* delayed(int32_t track, Source source, Time until, std::vector<double>& room);
  // A loop that is ready for vectors would cost a lone scenario more than its work does.
  [[gnu::always_inline]] void each(auto work) const {
    if (width_ == 1) return void(work(size_t{0}));
    for (size_t s = 0; s < width_; ++s) work(s);
  }
  double* shifts(int32_t slot) { return &shifts_[slot * width_]; }

  const Graph& graph_;
  Window window_;
  Interleaving<Direction::FORWARD> tapes_;
  size_t width_;  // the number of scenarios
  Balance balance_;
  bool keeps_path_;
  std::vector<Stage> stages_;
  const Changes* changes_ = nullptr;
  int32_t process_ = 0;
  std::vector<double> shifts_;  // by slot
  JunctionShifts junctions_;
  std::shared_ptr<Skeleton> skeleton_;
  std::vector<double> arrival_, latest_, ends_;
  Time traced_end_ = kLongAgo;
  int32_t ending_track_ = -1;
  std::vector<std::vector<Detour>> detours_;  // by block
};

}  // namespace longpole

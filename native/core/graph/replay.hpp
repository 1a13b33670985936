#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace longpole {

// What each scenario changes. Contexts that all scenarios treat alike share a class.
struct Changes {
  std::vector<int32_t> class_of;  // by context
  std::vector<double> factors;    // by class, short or long stretch, and scenario
  std::vector<uint8_t> released;  // by class and scenario: it no longer waits for anything
};

// Moves each point to the latest of its sources plus that edge's lag, in many scenarios at once.
// It keeps how far points move, not their times, so what precedes the window needs no state.
class Replay {
 public:
  Replay(const Graph& graph, Window window, size_t scenarios, bool with_inferred);

  // Goes through the points up to and at `until`.
  void advance(Time until, const Changes& changes);

  // How far the window's end has moved in each scenario.
  std::vector<double> end_shifts() const;

 private:
  void visit(const Point& point);
  void visit_waiting(const Point& point);
  void grow(double* shifts, int32_t context, Time end, Time length) const;
  void grow_parts(double* shifts, const Point& point, int32_t context, Time stretch) const;
  double* shifts(int32_t slot) { return &shifts_[slot * width_]; }

  const Graph& graph_;
  Window window_;
  TapeReader reader_;
  size_t width_;  // the number of scenarios
  std::span<const TapeBlock> blocks_;
  std::span<const Point> points_;
  const std::vector<int32_t>* class_of_ = nullptr;
  std::vector<double> growth_;    // each factor less 1
  std::vector<double> released_;  // by class: 0, or minus infinity to void a wait
  std::vector<double> shifts_;    // by slot
  std::vector<double> arrival_, latest_, ends_;
  Time traced_end_ = kLongAgo;
};

}  // namespace longpole

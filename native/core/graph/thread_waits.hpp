#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace longpole {

// Time for which a thread waited for another, and where that one let it go on.
struct ThreadWait {
  int32_t context = kUntraced;
  int32_t track = 0;
  int32_t awaited_context = kUntraced;
  int32_t awaited_track = -1;  // unknown where it lies before the window
  EdgeKind kind = EdgeKind::WAKE_UP;
  int64_t count = 0;
  Time ns = 0;

  static constexpr auto fields() {
    using Self = ThreadWait;
    return std::tuple{LONGPOLE_FIELD(context),
                      LONGPOLE_FIELD(track),
                      LONGPOLE_FIELD(awaited_context),
                      LONGPOLE_FIELD(awaited_track),
                      LONGPOLE_FIELD(kind),
                      LONGPOLE_FIELD(count),
                      LONGPOLE_FIELD(ns)};
  }
};

// Sums the recorded waits that end between the two times. Rows that differ only in `track` are
// merged, or a barrier would give the square of its threads; `track` is then any of them.
std::vector<ThreadWait> thread_waits(const Graph& graph, Time start, Time end);

}  // namespace longpole

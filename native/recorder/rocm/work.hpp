// What the SDK reports after it has ended. All of this runs on the thread that delivers records.
#pragma once

#include "core/recorder.hpp"

namespace longpole::recorder::rocm {

// Kernels and copies.
void trace_work();
// Adds what ran on no stream, such as paging, to the track of that name.
void collect_aside(std::string_view track, int64_t gpu, std::string_view name, Time start, Time end,
                   int64_t bytes = 0);
// Leaves out what ended before `since`, which a forked child has inherited.
void write_collected_spans(Time since);

}  // namespace longpole::recorder::rocm

#pragma once

namespace longpole::recorder::rocm {

// Through the SDK, which only librocprofiler-sdk-roctx reports to.
void trace_roctx();
// For a ROCTx library that has just been loaded.
void note_roctx_library(const char* path);

}  // namespace longpole::recorder::rocm

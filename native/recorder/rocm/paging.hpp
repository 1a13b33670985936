#pragma once

namespace longpole::recorder::rocm {

// Scratch memory, and the driver's page migrations, faults and queue evictions.
void trace_paging();

}  // namespace longpole::recorder::rocm

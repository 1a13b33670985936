// NVTX's ranges and marks, as events of the recording.
#pragma once

#include "nvtx/payload.hpp"

namespace longpole::recorder::nvtx {

Name message_of(int32_t type, nvtxMessageValue_t message);
Description description_of(const Domain& domain, const nvtxEventAttributes_t* attributes);
Description description_of(const Domain& domain, const nvtxPayloadData_t* payloads, size_t count);

// These two give the range's level in its domain, from 0, or a negative number.
int push(const Domain& domain, Description description);
int pop(const Domain& domain, const nvtxPayloadData_t* payloads = nullptr, size_t count = 0);

nvtxRangeId_t start(const Domain& domain, const Description& description);
void add_mark(const Domain& domain, const Description& description);

// `id` is the system's, or the low half of a pthread_t. Another thread than the caller takes the
// name at its next NVTX event.
void name_thread_with_id(uint32_t id, Name name);

}  // namespace longpole::recorder::nvtx

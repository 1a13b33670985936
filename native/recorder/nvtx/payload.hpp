#pragma once

#include "core/names.hpp"
#include "nvtx/domain.hpp"
#include "nvtx/text.hpp"

namespace longpole::recorder::nvtx {

// What a program says of a range or a mark.
struct Description {
  Name name = nullptr;
  JsonObject args;
  Name communicator = nullptr;  // of an NCCL call
};

// Adds the fields of binary payloads, as far as they can be read without leaving the payload.
void add_payloads(Description& description, const Domain& domain, const nvtxPayloadData_t* payloads,
                  size_t count);

}  // namespace longpole::recorder::nvtx

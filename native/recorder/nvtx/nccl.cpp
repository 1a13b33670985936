#include "nvtx/nccl.hpp"

#include "core/system.hpp"

namespace longpole::recorder::nvtx {
namespace {

struct NcclThread {
  Name current = nullptr;
  Name of_group = nullptr;
  bool is_group_mixed = false;
  uint32_t calls = 0, groups = 0;  // how many are open
};
LONGPOLE_THREAD_LOCAL NcclThread nccl_thread;

constexpr std::string_view kKeys[][2] = {{"NCCL communicator ID", kCommunicatorKey},
                                         {"Parent NCCL communicator ID", "parent_communicator"},
                                         {"Message size [bytes]", "bytes"},
                                         {"Bytes", "bytes"},
                                         {"Reduction operation", "op"},
                                         {"Root", "root"},
                                         {"Peer rank", "peer"},
                                         {"Rank", "rank"},
                                         {"No. of ranks", "ranks"},
                                         {"CUDA device", "device"},
                                         {"No. of devices", "devices"}};

}  // namespace

Name nccl_communicator() { return nccl_thread.current; }

void enter_nccl_call(Name call, Name communicator) {
  NcclThread& thread = nccl_thread;
  if (thread.calls++ > 0) return;
  thread.current = communicator;
  if (call->view() == "ncclGroupStart") {
    ++thread.groups;
  } else if (call->view() == "ncclGroupEnd" || call->view() == "ncclGroupSimulateEnd") {
    if (thread.groups == 0 || --thread.groups > 0) return;
    thread = {.current = thread.is_group_mixed ? nullptr : thread.of_group, .calls = 1};
  } else if (thread.groups > 0 && communicator) {
    thread.is_group_mixed |= thread.of_group && thread.of_group != communicator;
    thread.of_group = communicator;
  }
}

void leave_nccl_call() {
  if (--nccl_thread.calls == 0) nccl_thread.current = nullptr;
}

std::string_view nccl_key(std::string_view label) {
  for (const auto& [known, key] : kKeys) {
    if (label == known) return key;
  }
  return label;
}

}  // namespace longpole::recorder::nvtx

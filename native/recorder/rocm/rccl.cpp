// RCCL's calls. A communicator is named after the unique id that its ranks share.

#include "rocm/rccl.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/recorder.hpp"
#include "rocm/content_name.hpp"
#include "rocm/process.hpp"
#include "rocm/sdk.hpp"
#include "rocm/signatures.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr char kRcclOwner = 0;

struct Communicator {
  Name name;
  uint64_t splits = 0;
};
struct Communicators {
  std::mutex mutex;
  std::unordered_map<uint64_t, Communicator> by_handle;
};

// A group's kernels are launched when it ends: one for each communicator, on its stream.
struct Group {
  struct Request {
    uint64_t stream;
    Name communicator;
    bool operator==(const Request&) const = default;
  };
  Request requests[8];
  uint32_t count, open_groups, open_calls;

  std::span<Request> waiting() { return {requests, count}; }
  void add(Request request) {
    if (count == std::size(requests) || std::ranges::count(waiting(), request)) return;
    requests[count++] = request;
  }
};
LONGPOLE_THREAD_LOCAL Group group{};

Name communicator_name(uint64_t handle) {
  Communicators& communicators = of_this_process<Communicators>();
  const Locked locked(communicators.mutex);
  const auto found = communicators.by_handle.find(handle);
  return found == communicators.by_handle.end() ? nullptr : found->second.name;
}

void change_communicators(const RcclSignature& signature, const Callback& call) {
  Communicators& communicators = of_this_process<Communicators>();
  const Locked locked(communicators.mutex);
  auto& known = communicators.by_handle;
  if (signature.effect == RcclEffect::LEAVE) {
    return void(known.erase(call.argument(signature.communicator)));
  }
  std::string name;
  int32_t count = 1;
  if (signature.effect == RcclEffect::JOIN) {
    const auto id = call.argument<std::array<char, abi::kUniqueIdBytes>>(signature.detail);
    name = "RCCL " + content_name({id.data(), id.size()});
  } else if (signature.effect == RcclEffect::JOIN_ALL) {
    name = "RCCL " + content_name(std::string(folder()) + std::to_string(call.correlation));
    count = call.argument<int32_t>(signature.detail);
  } else if (const auto parent = known.find(call.argument(signature.parent));
             parent != known.end()) {
    // All of the parent's ranks split it equally often, also those that join no part.
    name = std::string(parent->second.name->view()) + "/" +
           std::to_string(++parent->second.splits) + ":" +
           std::to_string(call.argument<int32_t>(signature.detail));
  }
  const auto* made = call.argument<const uint64_t*>(signature.communicator);
  for (int32_t index = 0; made && !name.empty() && index < count; ++index) {
    if (made[index]) known[made[index]] = {name_of(name)};
  }
}

struct RcclCall {
  RcclSignature signature;
  Name name;        // null if its spans are not wanted
  int opens_group;  // -1 if it ends one

  void operator()(const Callback& call) const { call.is_enter ? enter(call) : exit(call); }

  void enter(const Callback& call) const {
    ++group.open_calls;
    const bool is_kept = name && begin(Kind::API, name, &kRcclOwner, call.correlation);
    if (signature.effect == RcclEffect::LEAVE) change_communicators(signature, call);
    if (signature.effect != RcclEffect::COMMUNICATE) return;
    const Name communicator = communicator_name(call.argument(signature.communicator));
    if (!communicator) return;
    group.add({call.argument(signature.detail), communicator});
    if (is_kept) describe("{\"communicator\":\"" + std::string(communicator->view()) + "\"}");
  }

  void exit(const Callback& call) const {
    const int32_t result = call.result(abi::kOtherResultBytes);
    const bool makes =
        signature.effect >= RcclEffect::JOIN && signature.effect <= RcclEffect::SPLIT;
    if (makes && (result == 0 || result == abi::kRcclInProgress))
      change_communicators(signature, call);
    if (opens_group > 0 || group.open_groups > 0) group.open_groups += opens_group;
    if (--group.open_calls == 0 && group.open_groups == 0) group.count = 0;
    if (name) end(&kRcclOwner);
  }
};

Handler rccl_handler(const char* text) {
  const std::string_view name = text;
  const auto found = std::ranges::find(kRcclSignatures, name, &RcclSignature::name);
  RcclCall call{found == std::end(kRcclSignatures) ? RcclSignature{} : *found, nullptr,
                (name == "ncclGroupStart") - (name == "ncclGroupEnd")};
  const bool is_usual = call.signature.effect != RcclEffect::NONE || call.opens_group != 0;
  if (settings().has_call(text, is_usual)) call.name = name_of(name);
  return call.name || is_usual ? Handler(call) : nullptr;
}

}  // namespace

void trace_rccl() {
  if (settings().has_source("rccl")) subscribe("RCCL_API", rccl_handler, "rccl");
}

void state_communicator(int64_t correlation, uint64_t stream) {
  if (group.open_calls == 0 || group.count == 0) return;
  const auto waiting = group.waiting();
  auto request = std::ranges::find(waiting, stream, &Group::Request::stream);
  // RCCL may launch on a stream of its own.
  if (request == waiting.end()) request = waiting.begin();
  state({Operation::COLLECTIVE, correlation, kUnknown, request->communicator->id});
  if (group.count == 1) return;
  std::copy(request + 1, waiting.end(), request);
  --group.count;
}

}  // namespace longpole::recorder::rocm

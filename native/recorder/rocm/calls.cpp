#include "rocm/calls.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/recorder.hpp"
#include "rocm/handles.hpp"
#include "rocm/rccl.hpp"
#include "rocm/sdk.hpp"
#include "rocm/signatures.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr char kCallOwner = 0;
LONGPOLE_THREAD_LOCAL Origin origin{};

// With the signatures, these are the calls that waits/roles.py gives a meaning.
constexpr const char* kSubmitting[] = {"hip*Memcpy*", "hip*Memset*", "hip*Launch[!H]*"};
constexpr const char* kOtherUsual[] = {
    "hipInit",           "__hipRegisterFatBinary", "hipFree",
    "hipFreeHost",       "hipFreeArray",           "hipHostFree",
    "hip*Malloc*",       "hipMemAlloc*",           "hip*HostAlloc",
    "hsa_init",          "hsa_memory_copy",        "hsa_amd_memory_async_copy*",
    "hsa_signal_store*", "hsa_*signal_wait*",      "hsa_signal_group_wait*"};

bool is_among(std::span<const char* const> patterns, const char* name) {
  return std::ranges::any_of(patterns, [&](auto pattern) { return !fnmatch(pattern, name, 0); });
}

bool is_usual(const char* name) {
  const bool is_stream_ordered = strstr(name, "Malloc") && strstr(name, "Async");
  return is_among(kOtherUsual, name) && !is_stream_ordered;
}

HipSignature signature_of(const char* name) {
  std::string_view plain = name;
  if (plain.ends_with("_spt")) plain.remove_suffix(4);
  const auto found = std::ranges::find(kHipSignatures, plain, &HipSignature::name);
  if (found != std::end(kHipSignatures)) return *found;
  const bool submits = is_among(kSubmitting, name) && !strstr(name, "Graph");
  return {plain, submits ? Effect::SUBMIT : Effect::NONE};
}

class HipCall {
 public:
  explicit HipCall(const char* name)
      : signature_(signature_of(name)),
        is_per_thread_(std::string_view(name).ends_with("_spt")),
        launches_kernel_(strstr(name, "Launch") && strstr(name, "Kernel")),
        // A later HIP's new call may have a stream at a place that is not known.
        has_known_stream_(signature_.stream != kAbsent ||
                          signature_.effect == Effect::SUBMIT_BY_CONFIG ||
                          !(strstr(name, "Async") || strstr(name, "Launch"))) {
    const bool orders_work = signature_.effect != Effect::NONE && !only_changes_handles();
    if (settings().has_source("hip") && settings().has_call(name, orders_work || is_usual(name))) {
      name_ = name_of(std::string_view(name));
    }
  }

  bool is_needed() const { return name_ || signature_.effect != Effect::NONE; }
  void operator()(const Callback& call) const { call.is_enter ? enter(call) : exit(call); }

 private:
  bool only_changes_handles() const { return signature_.effect >= Effect::SET_DEVICE; }

  uint64_t event_handle(const Callback& call) const {
    return signature_.event == kAbsent ? 0 : call.argument(signature_.event);
  }

  uint64_t stream_handle(const Callback& call) const {
    uint64_t handle = signature_.stream == kAbsent ? 0 : call.argument(signature_.stream);
    if (signature_.effect == Effect::SUBMIT_BY_CONFIG) {
      const auto* config = call.argument<const char*>(0);
      if (config) memcpy(&handle, config + abi::kStreamInLaunchConfig, sizeof handle);
    }
    return is_per_thread_ && handle <= abi::kLegacyStream ? abi::kPerThreadStream : handle;
  }

  void enter(const Callback& call) const {
    call.kept_until_exit = origin.bits();
    origin = {.correlation = uint64_t(call.correlation), .is_hip_call = true};
    if (name_) origin.is_span_kept = begin(Kind::API, name_, &kCallOwner, origin.correlation);
    origin.is_left_out = !origin.is_span_kept && !is_recording();
    switch (signature_.effect) {
      case Effect::SUBMIT:
      case Effect::SUBMIT_BY_CONFIG:
        return submit(call);
      case Effect::RECORD:
        return state_call(stream_number(stream_handle(call)), record(call));
      case Effect::WAIT:
        if (signature_.stream != kAbsent && signature_.event != kAbsent) {
          join_capture(stream_handle(call), event_handle(call));
        }
        return state_wait(call, Operation::CALL);
      case Effect::SYNC_DEVICE:
        return state_call(stream_number(0), kUnknown);
      // Another thread may be given the same handle before these return.
      case Effect::DESTROY_STREAM:
        return destroy_stream(stream_handle(call));
      case Effect::DESTROY_EVENT:
        return destroy_event(event_handle(call));
      case Effect::END_CAPTURE:
        return end_capture(stream_handle(call));
      default:
        return;
    }
  }

  void submit(const Callback& call) const {
    if (!has_known_stream_) return;
    const uint64_t handle = stream_handle(call);
    const int64_t stream = stream_number(handle);
    origin.stream_from_one = stream + 1;
    if (launches_kernel_ && !origin.is_left_out) state_communicator(origin.correlation, handle);
    // A kernel's own track says what its launch would.
    const bool has_event = event_handle(call) != 0;
    if (has_event || !launches_kernel_) state_call(stream, has_event ? record(call) : kUnknown);
  }

  int64_t record(const Callback& call) const {
    return record_event(event_handle(call), stream_handle(call), origin.is_span_kept);
  }

  void state_wait(const Callback& call, Operation operation) const {
    if (!origin.is_span_kept) return;
    state_call(signature_.stream == kAbsent ? kUnknown : stream_number(stream_handle(call)),
               signature_.event == kAbsent ? kUnknown : event_number(event_handle(call)),
               operation);
  }

  static void state_call(int64_t stream, int64_t event, Operation operation = Operation::CALL) {
    if (origin.is_span_kept) state({operation, int64_t(origin.correlation), stream, event});
  }

  void exit(const Callback& call) const {
    const bool succeeded = call.result(abi::kHipResultBytes) == 0;
    if (signature_.effect == Effect::QUERY) {
      state_wait(call, succeeded ? Operation::FOUND_DONE : Operation::CALL);
    } else if (succeeded && only_changes_handles()) {
      change_handles(call);
    }
    if (name_) end(&kCallOwner);
    origin = Origin::from(call.kept_until_exit);
  }

  void change_handles(const Callback& call) const {
    if (signature_.effect == Effect::SET_DEVICE) set_device(call.argument<int32_t>(0));
    if (signature_.effect == Effect::BEGIN_CAPTURE) begin_capture(stream_handle(call));
    if (signature_.effect != Effect::CREATE_STREAM) return;
    const uint32_t flags =
        signature_.flags == kAbsent ? 0 : call.argument<uint32_t>(signature_.flags);
    if (const auto* made = call.argument<const uint64_t*>(signature_.stream)) {
      create_stream(*made, !(flags & abi::kNonBlockingStream));
    }
  }

  HipSignature signature_;
  bool is_per_thread_, launches_kernel_, has_known_stream_;
  Name name_ = nullptr;  // null if its spans are not wanted
};

Handler hip_handler(const char* name) {
  const HipCall call(name);
  return call.is_needed() ? Handler(call) : nullptr;
}

// Within a HIP call it is recorded only on request, and the work stays that call's.
Handler hsa_handler(const char* text) {
  if (!settings().has_call(text, is_usual(text))) return nullptr;
  return [name = name_of(std::string_view(text)), is_asked_for = settings().has_call(text, false),
          has_hip = settings().has_source("hip")](const Callback& call) {
    if (call.is_enter) call.kept_until_exit = origin.bits();
    origin = Origin::from(call.kept_until_exit);
    const bool is_enclosed = origin.is_hip_call && has_hip;
    if (is_enclosed && !is_asked_for) return;
    if (!call.is_enter) return void(end(&kCallOwner));
    const bool is_kept = begin(Kind::API, name, &kCallOwner, call.correlation);
    if (is_enclosed) return;
    origin.correlation = call.correlation;
    origin.is_left_out = !is_kept;
  };
}

}  // namespace

void trace_calls() {
  subscribe("HIP_RUNTIME_API", hip_handler, "hip");
  subscribe("HIP_COMPILER_API", hip_handler, "hip");
  if (!settings().has_source("hsa")) return;
  for (const char* kind :
       {"HSA_CORE_API", "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API"}) {
    subscribe(kind, hsa_handler, "hsa");
  }
}

int tag_work(uint64_t, abi::Handle, int32_t, int32_t, uint64_t correlation, uint64_t* tag, void*) {
  expect_records();
  const Origin no_call{.correlation = correlation, .is_left_out = !is_recording()};
  const Origin tool{.is_a_tools = true};
  *tag = (is_inside_recorder() ? tool : origin.correlation ? origin : no_call).bits();
  return 0;
}

}  // namespace longpole::recorder::rocm

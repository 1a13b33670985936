#include "cuda/calls.hpp"

#include <unistd.h>

#include <cstring>
#include <memory>
#include <utility>

#include "cuda/source.hpp"
#include "nvtx/nccl.hpp"

namespace longpole::recorder::cuda {
namespace {

constexpr size_t kMostToolsCalls = 1 << 18;

struct CallingThread {
  const void* outer_call = nullptr;  // the runtime calls the driver, and that is not a second call
  bool is_kept = false;
  uint32_t correlation = 0, context_id = 0;
  // Of its own default stream in that context.
  bool may_have_stream = false, has_stated_stream = false;
};
LONGPOLE_THREAD_LOCAL CallingThread calling_thread;

template <class Type>
Type argument(const CUpti_CallbackData& data, size_t index) {
  Type value;
  memcpy(&value, static_cast<const char*>(data.functionParams) + index * sizeof(void*),
         sizeof value);
  return value;
}

bool has_succeeded(const CUpti_CallbackData& data) {
  return data.functionReturnValue && *static_cast<const int*>(data.functionReturnValue) == 0;
}

// An event is known by its address, of which these bits differ in practice.
int64_t event_number(const CUpti_CallbackData& data, size_t index) {
  return argument<uintptr_t>(data, index) >> 4 & INT32_MAX;
}

// CUPTI's own text may go with its module.
const char* kernel_of(const Call& call, const CUpti_CallbackData& data) {
  if (call.meaning != Meaning::LAUNCH || !data.symbolName) return nullptr;
  return name_of(data.symbolName)->text;
}

void state_flags(int64_t stream, bool blocks) {
  if (stream == kUnknown) return;
  state_for_good({.operation = Operation::STREAM_FLAGS, .stream = stream, .event = blocks});
}

void note_new_stream(Meaning meaning, const CUpti_CallbackData& data) {
  const bool blocks = meaning == Meaning::CREATE_STREAM
                          ? !(argument<unsigned>(data, 1) & CU_STREAM_NON_BLOCKING)
                          : meaning == Meaning::CREATE_BLOCKING_STREAM;
  state_flags(stream_number(data.context, *argument<CUstream*>(data, 0), false), blocks);
}

}  // namespace

Calls::Entry::Entry(Source& source, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const Call& call)
    : Offer(domain == CUPTI_CB_DOMAIN_RUNTIME_API ? "cuda" : "cuda_driver", call.public_name,
            call.submits_work() ? SUBMITTING_CALL : CALL,
            [](const Offer& offer) { static_cast<const Entry&>(offer).enable(); }),
      source(&source),
      domain(domain),
      id(id),
      call(call) {}

void Calls::Entry::enable() const {
  if (const CUpti_SubscriberHandle subscriber = source->subscriber) {
    cupti.cuptiEnableCallback(1, subscriber, domain, id);
  }
}

void Calls::enable() {
  for (const auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    auto& entries = domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime_calls_ : driver_calls_;
    for (uint32_t id = 1; id < kMostIds; ++id) {
      const char* name = nullptr;
      if (cupti.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name) continue;
      const Call call = call_named(name);
      if (!call.public_name) continue;
      Entry& entry = *std::construct_at(&entries[id], source_, domain, id, call);
      if (entry.announce() || call.is_wanted()) entry.enable();
    }
  }
}

void Calls::handle(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                   const CUpti_CallbackData& data) {
  if (id >= kMostIds) return;
  Entry& entry = (domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime_calls_ : driver_calls_)[id];
  if (is_inside_recorder()) return note_tools_call(entry.call, data);
  if (data.callbackSite == CUPTI_API_ENTER) {
    if (entry.is_heard()) [[unlikely]] {
      clients::enter(entry, {.correlation = data.correlationId,
                             .arguments = data.functionParams,
                             .subject = kernel_of(entry.call, data)});
      // What a client asks for must not change what is recorded.
      if (!entry.call.is_wanted()) return;
    }
    if (calling_thread.outer_call) return;
    calling_thread.outer_call = &entry;
    return enter(entry, data);
  }
  if (calling_thread.outer_call == &entry) {
    leave(entry.call, data);
    calling_thread.outer_call = nullptr;
  }
  clients::leave(entry, {.result = data.functionReturnValue});
}

void Calls::note_tools_call(const Call& call, const CUpti_CallbackData& data) {
  if (data.callbackSite != CUPTI_API_ENTER || !call.submits_work()) return;
  // A driver call may bear the id of the program's call around it.
  if (calling_thread.outer_call && data.correlationId == calling_thread.correlation) return;
  const Locked locked(tools_mutex_);
  tools_calls_.insert(data.correlationId);
  if (tools_calls_.size() > kMostToolsCalls) tools_calls_.erase(tools_calls_.begin());
  has_tools_calls_ = true;
}

bool Calls::is_a_tools(uint32_t correlation) {
  if (!has_tools_calls_) return false;
  const Locked locked(tools_mutex_);
  return tools_calls_.contains(correlation);
}

void Calls::meet_context(const CUpti_CallbackData& data) {
  if (!data.context) return;
  if (data.contextUid != calling_thread.context_id) [[unlikely]] {
    calling_thread.context_id = data.contextUid;
    calling_thread.has_stated_stream = false;
    source_.streams.meet_context(data.context, data.contextUid);
    const TrackId track = thread_track();
    const Locked locked(threads_mutex_);
    thread_tracks_[gettid()] = track;
  }
}

void Calls::note_stream_creation() {
  if (!is_inside_recorder()) calling_thread.may_have_stream = true;
}

// A thread's own default stream is made by the first call that uses it, and CUPTI may not say so.
void Calls::meet_own_stream(const Call& call, const CUpti_CallbackData& data) {
  const bool may_have_stream = std::exchange(calling_thread.may_have_stream, false);
  if (calling_thread.has_stated_stream || !call.uses_stream()) return;
  if (!may_have_stream && !call.is_per_thread &&
      (call.stream_word < 0 ||
       argument<CUstream>(data, call.stream_word) != CU_STREAM_PER_THREAD)) {
    return;
  }
  const int64_t stream = stream_number(data.context, nullptr, true);
  calling_thread.has_stated_stream = stream != kUnknown;
  if (source_.streams.meet_own_stream(stream)) state_flags(stream, true);
}

void Calls::enter(Entry& entry, const CUpti_CallbackData& data) {
  const Meaning meaning = entry.call.meaning;
  if (meaning == Meaning::PROFILER_START && settings().starts_paused) resume();
  if (meaning == Meaning::PROFILER_STOP && settings().starts_paused) pause();
  if (meaning == Meaning::INSTANTIATE) source_.graphs.begin_instantiation();
  if (meaning == Meaning::RESET) source_.activities.collect();
  meet_context(data);
  source_.filter.note(data.correlationId);
  calling_thread.correlation = data.correlationId;

  calling_thread.is_kept = false;
  if (!entry.call.name) return;
  Name name = entry.name.load(std::memory_order_acquire);
  if (!name) [[unlikely]]
    entry.name = name = name_of(entry.call.name);
  calling_thread.is_kept = begin(Kind::API, name, this, data.correlationId);
}

void Calls::leave(const Call& call, const CUpti_CallbackData& data) {
  // The runtime makes its context within its first call.
  meet_context(data);
  const bool succeeded = has_succeeded(data);
  auto statement = succeeded ? statement_of(call, data) : std::nullopt;
  meet_own_stream(call, data);
  if (statement && calling_thread.is_kept) {
    statement->correlation = data.correlationId;
    state(*statement);
  }
  if (call.name) end(this);

  switch (call.meaning) {
    case Meaning::CREATE_STREAM:
    case Meaning::CREATE_BLOCKING_STREAM:
    case Meaning::CREATE_NON_BLOCKING_STREAM:
      if (succeeded) note_new_stream(call.meaning, data);
      break;
    case Meaning::BEGIN_CAPTURE:
    case Meaning::END_CAPTURE: {
      const int64_t stream =
          stream_number(data.context, argument<CUstream>(data, 0), call.is_per_thread);
      // A capture that has failed ends all the same.
      if (call.meaning == Meaning::END_CAPTURE) source_.captures.end(stream);
      if (call.meaning == Meaning::BEGIN_CAPTURE && succeeded) source_.captures.begin(stream);
      break;
    }
    case Meaning::INSTANTIATE:
      source_.graphs.end_instantiation(succeeded ? argument<CUgraph>(data, 1) : nullptr);
      break;
    default:
      break;
  }
}

// What a call that succeeded tells the wait graph.
std::optional<Statement> Calls::statement_of(const Call& call, const CUpti_CallbackData& data) {
  const auto stream = [&](size_t index) {
    const auto handle = argument<CUstream>(data, index);
    calling_thread.may_have_stream |= handle == CU_STREAM_PER_THREAD;
    return stream_number(data.context, handle, call.is_per_thread);
  };
  const auto unless = [](bool is_captured, const Statement& statement) {
    return is_captured ? std::nullopt : std::optional(statement);
  };
  Captures& captures = source_.captures;
  switch (call.meaning) {
    case Meaning::LAUNCH: {
      const Name communicator = nvtx::nccl_communicator();
      if (!communicator) return {};
      return Statement{.operation = Operation::COLLECTIVE, .event = communicator->id};
    }
    case Meaning::GRAPH_LAUNCH: {
      const Statement launch{.stream = stream(1)};
      return unless(captures.holds(launch.stream), launch);
    }
    case Meaning::EVENT_RECORD: {
      const Statement record{.stream = stream(1), .event = event_number(data, 0)};
      return unless(captures.record(record.stream, record.event), record);
    }
    case Meaning::STREAM_WAIT: {
      const Statement wait{.stream = stream(0), .event = event_number(data, 1)};
      return unless(captures.wait(wait.stream, wait.event), wait);
    }
    case Meaning::EVENT_SYNC:
      return Statement{.event = event_number(data, 0)};
    case Meaning::STREAM_SYNC:
      return Statement{.stream = stream(0)};
    case Meaning::EVENT_QUERY:
      return Statement{.operation = Operation::FOUND_DONE, .event = event_number(data, 0)};
    case Meaning::STREAM_QUERY:
      return Statement{.operation = Operation::FOUND_DONE, .stream = stream(0)};
    case Meaning::DEVICE_SYNC:
    case Meaning::CONTEXT_SYNC: {
      const auto named =
          call.meaning == Meaning::CONTEXT_SYNC ? argument<CUcontext>(data, 0) : nullptr;
      return Statement{.stream = stream_number(named ? named : data.context, nullptr, false)};
    }
    default:
      return {};
  }
}

std::optional<TrackId> Calls::track_of_thread(uint32_t tid) {
  const Locked locked(threads_mutex_);
  const auto known = thread_tracks_.find(tid);
  return known == thread_tracks_.end() ? std::nullopt : std::optional(known->second);
}

}  // namespace longpole::recorder::cuda

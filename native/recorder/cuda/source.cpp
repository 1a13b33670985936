// Starts when the CUDA driver does, and stops at exit or when the program wants CUPTI for itself.

#include "cuda/source.hpp"

#include <pthread.h>

#include <cstdlib>

#include "cuda/notices.hpp"

namespace longpole::recorder::cuda {
namespace {

// Held while CUPTI is set up, flushed or given up.
constinit std::mutex source_mutex;
constinit std::atomic<bool> program_uses_cupti = false;

constexpr std::string_view kWhatRemains = " Ranges and marks are still recorded";

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  Source* const source = active_source.load(std::memory_order_acquire);
  if (!source) return;
  if (domain != CUPTI_CB_DOMAIN_RESOURCE) {
    source->calls.handle(domain, id, *static_cast<const CUpti_CallbackData*>(data));
  } else if (id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) {
    source->activities.enable_paging();
  } else if (id == CUPTI_CBID_RESOURCE_STREAM_CREATED) {
    source->calls.note_stream_creation();
  } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) {
    const void* clone = static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor;
    source->graphs.note_clone(*static_cast<const CUpti_GraphData*>(clone));
  } else {
    notify_of(id, *static_cast<const CUpti_ResourceData*>(data));
  }
}

void collect() {
  const Locked locked(source_mutex);
  if (Source* source = active_source) source->activities.collect();
}

void finish() {
  if (!active_source || is_inside_recorder()) return;
  const Locked locked(source_mutex);
  if (Source* source = active_source.exchange(nullptr)) source->activities.collect_for_last_time();
}

void release_cupti(Source& source) {
  active_source = nullptr;
  source.activities.disable();
  cupti.cuptiUnsubscribe(source.subscriber.exchange(nullptr));
}

// Gives the reason if it cannot.
std::string start() {
  if (std::string reason = open_libraries(); !reason.empty()) {
    return reason + ". Install the CUPTI of your CUDA version, or name it in LONGPOLE_CUPTI.";
  }
  auto* const source = new Source;
  CUpti_SubscriberHandle subscriber = nullptr;
  CUptiResult result = cupti.cuptiSubscribe(&subscriber, on_callback, nullptr);
  if (result == CUPTI_SUCCESS) {
    source->subscriber = subscriber;
    result = source->activities.enable();
    if (result != CUPTI_SUCCESS) release_cupti(*source);
  }
  if (result != CUPTI_SUCCESS) return cupti.describe(result) + ". Run `longpole doctor`.";
  source->calls.enable();
  for (const auto id :
       {CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, CUPTI_CBID_RESOURCE_STREAM_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_LOADED,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  active_source = source;
  // CUDA does not work in a forked child.
  pthread_atfork(nullptr, nullptr, [] { active_source = nullptr; });
  atexit(finish);
  return {};
}

// CUPTI serves one tool, and the program's own comes first.
void step_aside() {
  if (is_inside_recorder() || program_uses_cupti.exchange(true) || !active_source) return;
  const Locked locked(source_mutex);
  Source* const source = active_source;
  if (!source) return;
  release_cupti(*source);
  report("stepped_aside",
         "the program has started a profiler of its own, so CUDA is not recorded "
         "from here on." +
             std::string(kWhatRemains));
}

template <class... Arguments>
CUptiResult pass_on(const char* name, const void* caller, Arguments... arguments) {
  step_aside();
  const auto real = reinterpret_cast<CUptiResult (*)(Arguments...)>(function_behind(name, caller));
  return real ? real(arguments...) : CUPTI_ERROR_NOT_INITIALIZED;
}

}  // namespace
}  // namespace longpole::recorder::cuda

using namespace longpole::recorder;

LONGPOLE_EXPORT int InitializeInjection() {
  static constinit std::atomic<bool> has_run = false;
  if (!settings().has_source("cuda") || has_run.exchange(true)) return 1;
  if (cuda::program_uses_cupti) {
    report("stepped_aside", "the program runs a profiler of its own, so CUDA is not recorded." +
                                std::string(cuda::kWhatRemains));
    return 1;
  }
  clients::announce_gpu_work();
  const std::string reason = (Locked(cuda::source_mutex), cuda::start());
  if (reason.empty()) flush_regularly(cuda::collect);
  if (!reason.empty())
    report("source_unavailable",
           "CUDA is not recorded: " + reason + std::string(cuda::kWhatRemains));
  return 1;
}

// A profiler's first calls to CUPTI pass through here.

LONGPOLE_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber,
                                           CUpti_CallbackFunc callback, void* data) {
  return cuda::pass_on(__func__, __builtin_return_address(0), subscriber, callback, data);
}

LONGPOLE_EXPORT CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* subscriber,
                                              CUpti_CallbackFunc callback, void* data,
                                              CUpti_SubscriberParams* parameters) {
  return cuda::pass_on(__func__, __builtin_return_address(0), subscriber, callback, data,
                       parameters);
}

LONGPOLE_EXPORT CUptiResult cuptiActivityRegisterCallbacks(
    CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  return cuda::pass_on(__func__, __builtin_return_address(0), request, complete);
}

LONGPOLE_EXPORT CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return cuda::pass_on(__func__, __builtin_return_address(0), kind);
}

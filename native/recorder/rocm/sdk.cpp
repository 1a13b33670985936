// The recorder as a tool of rocprofiler-sdk, from its configuration to its last flush.

#include "rocm/sdk.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "clients/clients.hpp"
#include "rocm/calls.hpp"
#include "rocm/gpus.hpp"
#include "rocm/kernels.hpp"
#include "rocm/libraries.hpp"
#include "rocm/paging.hpp"
#include "rocm/process.hpp"
#include "rocm/rccl.hpp"
#include "rocm/roctx.hpp"
#include "rocm/work.hpp"

namespace longpole::recorder::rocm {
namespace {

using abi::Handle, abi::Status;

constexpr int32_t kMostKinds = 64, kMostOperations = 1 << 16;
// The SDK keeps a choice of operations in this many bits, and throws beyond them.
constexpr size_t kChoosableOperations = 512;

using KindName = Status(int32_t kind, const char** name, uint64_t* length);
using OperationCallback = int(int32_t kind, int32_t operation, void* data);

// It does not change once the SDK has initialised the recorder.
struct Sdk {
  Status (*create_context)(Handle*);
  Status (*start_context)(Handle);
  Status (*create_buffer)(Handle context, size_t bytes, size_t watermark, int32_t policy,
                          abi::BufferCallback*, void*, Handle* buffer);
  Status (*flush_buffer)(Handle);
  Status (*trace_by_callback)(Handle, int32_t kind, const int32_t*, size_t, void* callback, void*);
  Status (*trace_by_buffer)(Handle, int32_t kind, const int32_t*, size_t, Handle buffer);
  Status (*request_correlations)(Handle, const int32_t*, size_t, abi::RequestCallback*, void*);
  Status (*list_agents)(int32_t version, abi::AgentsCallback*, size_t bytes, void*);
  Status (*list_operations)(int32_t kind, OperationCallback*, void*);
  Status (*operation_name)(int32_t kind, int32_t operation, const char** name, uint64_t* length);
  KindName *callback_kind_name, *buffer_kind_name;

  uint32_t version;
  Handle context, buffer;
  RecordHandler record_handlers[kMostKinds];
};
constinit Sdk sdk{};
constinit std::atomic<bool> is_configured = false, is_finished = false;
constinit Time forked_at = 0;

struct Delivery {
  std::atomic<bool> is_expected = false, has_short_record = false;
  std::mutex flushing;
};

// Gives the name of a function that is missing, or null.
const char* bind_functions(void* library) {
  const char* missing = nullptr;
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(symbol_in(library, name));
    if (!function) missing = name;
  };
  bind(sdk.create_context, "rocprofiler_create_context");
  bind(sdk.start_context, "rocprofiler_start_context");
  bind(sdk.create_buffer, "rocprofiler_create_buffer");
  bind(sdk.flush_buffer, "rocprofiler_flush_buffer");
  bind(sdk.trace_by_callback, "rocprofiler_configure_callback_tracing_service");
  bind(sdk.trace_by_buffer, "rocprofiler_configure_buffer_tracing_service");
  bind(sdk.request_correlations, "rocprofiler_configure_external_correlation_id_request_service");
  bind(sdk.list_agents, "rocprofiler_query_available_agents");
  bind(sdk.list_operations, "rocprofiler_iterate_callback_tracing_kind_operations");
  bind(sdk.operation_name, "rocprofiler_query_callback_tracing_kind_operation_name");
  bind(sdk.callback_kind_name, "rocprofiler_query_callback_tracing_kind_name");
  bind(sdk.buffer_kind_name, "rocprofiler_query_buffer_tracing_kind_name");
  return missing;
}

bool succeeds(Status status, std::string_view what) {
  if (status == abi::kSuccess) return true;
  report("source_unavailable", "rocprofiler-sdk refused " + std::string(what) + ", with status " +
                                   std::to_string(status));
  return false;
}

// 0 if there is no such kind.
int32_t kind_called(KindName* name_of_kind, std::string_view wanted) {
  for (int32_t kind = 1; kind < kMostKinds; ++kind) {
    const char* name = nullptr;
    uint64_t length = 0;
    if (name_of_kind(kind, &name, &length) != abi::kSuccess) break;
    if (name && name == wanted) return kind;
  }
  return 0;
}

struct Subscription {
  Handler handler;
  clients::Offer* offer = nullptr;
  size_t result_bytes = 0;
};

clients::Offer* new_offer(const char* domain, const char* name) {
  const auto has = [&](const char* part) { return strstr(name, part) != nullptr; };
  const bool submits =
      std::ranges::any_of(std::array{"Launch", "Memcpy", "Memset", "_copy", "signal_store"}, has);
  return new clients::Offer(domain, strdup(name),
                            submits ? clients::Offer::SUBMITTING_CALL : clients::Offer::CALL);
}

void handle_call(const Subscription& subscription, const Callback& call) {
  // A client's own calls are not the program's.
  if (is_inside_recorder()) return;
  if (call.is_enter) {
    clients::enter(*subscription.offer, {.correlation = call.correlation,
                                         .arguments = call.payload + abi::kArgumentsAt});
  }
  if (subscription.handler) subscription.handler(call);
  if (call.is_enter || !subscription.offer->is_heard()) return;
  const bool has_result = call.size() > subscription.result_bytes;
  const char* result =
      has_result ? call.payload + call.size() - subscription.result_bytes : nullptr;
  clients::leave(*subscription.offer, {.result = result});
}

template <class Record>
void on_callback(Record record, uint64_t* kept_until_exit, void* untyped) {
  const auto& subscriptions = *static_cast<const std::vector<Subscription>*>(untyped);
  const auto operation = static_cast<size_t>(record.operation);
  if (operation >= subscriptions.size() || !record.payload) return;
  const Subscription& subscription = subscriptions[operation];
  const Callback call{record.phase == abi::kEnter, record.operation,
                      static_cast<int64_t>(record.correlation), record.payload, *kept_until_exit};
  if (subscription.offer) return handle_call(subscription, call);
  if (subscription.handler) subscription.handler(call);
}

// The SDK never runs two of these at once.
void on_records(Handle, Handle, const abi::RecordHeader* const* headers, size_t count, void*,
                uint64_t dropped_so_far) {
  static constinit uint64_t counted = 0;
  if (dropped_so_far > counted) {
    const uint64_t dropped = dropped_so_far - std::exchange(counted, dropped_so_far);
    count_lost(dropped);
    clients::count_lost_gpu_work(dropped);
  }
  for (const abi::RecordHeader* header : std::span(headers, count)) {
    if (!header || header->category != abi::kTracingCategory || !header->payload) continue;
    if (header->kind >= kMostKinds || !sdk.record_handlers[header->kind]) continue;
    sdk.record_handlers[header->kind](*static_cast<const abi::RecordStart*>(header->payload));
  }
  write_collected_spans(forked_at);
}

void flush_records(bool is_last) {
  Delivery& delivery = of_this_process<Delivery>();
  const Locked locked(delivery.flushing);
  // A child that has not used the GPU may have inherited a flush that never ends.
  if (!is_finished && sdk.buffer && (delivery.is_expected || forks() == 0)) {
    sdk.flush_buffer(sdk.buffer);
  }
  if (is_last) is_finished = true;
}

void create_buffer() {
  const size_t bytes = settings().buffer_bytes;
  const int32_t policy = settings().drops_when_full ? abi::kDiscard : abi::kLossless;
  const Status status =
      sdk.create_buffer(sdk.context, bytes, bytes * settings().watermark_percent / 100, policy,
                        on_records, nullptr, &sdk.buffer);
  if (!succeeds(status, "a buffer for GPU work")) sdk.buffer = 0;
}

// This runs within a runtime's start, so it must not call HIP or HSA.
int initialize(void*, void*) {
  const Unseen unseen;
  if (!succeeds(sdk.create_context(&sdk.context), "a context")) return -1;
  pthread_atfork(nullptr, nullptr, [] { forked_at = boot_time(); });
  forks();
  clients::announce_gpu_work();
  trace_roctx();
  trace_rccl();
  if (settings().has_source("hip") || settings().has_source("hsa")) {
    succeeds(sdk.list_agents(abi::kAgentVersion, note_agents, sizeof(abi::Agent), nullptr),
             "to list the GPUs");
    const int32_t kinds[] = {abi::kCopyRequest, abi::kDispatchRequest};
    succeeds(sdk.request_correlations(sdk.context, kinds, std::size(kinds), tag_work, nullptr),
             "to tie GPU work to its calls");
    create_buffer();
    trace_calls();
    trace_kernel_symbols();
    trace_work();
    trace_paging();
  }
  return succeeds(sdk.start_context(sdk.context), "to start tracing") ? 0 : -1;
}

// The SDK holds its registration lock here, which a flush does not take.
void finalize(void*) {
  // A signal handler has called exit, and this thread may hold a lock that the flush needs.
  if (is_inside_recorder()) return void(is_finished = true);
  flush_records(true);
}

constexpr abi::ConfigureResult kTool{sizeof(abi::ConfigureResult), initialize, finalize, nullptr};

}  // namespace

void subscribe(std::string_view kind_name,
               const std::function<Handler(const char* operation)>& choose, const char* domain) {
  const int32_t kind = kind_called(sdk.callback_kind_name, kind_name);
  if (kind == 0) return;
  std::vector<int32_t> all, chosen;
  const auto add = [](int32_t, int32_t operation, void* list) {
    static_cast<std::vector<int32_t>*>(list)->push_back(operation);
    return 0;
  };
  sdk.list_operations(kind, add, &all);
  std::vector<Subscription> subscriptions;
  for (const int32_t operation : all) {
    const char* name = nullptr;
    uint64_t length = 0;
    if (operation < 0 || operation >= kMostOperations) continue;
    subscriptions.resize(std::max<size_t>(subscriptions.size(), operation + 1));
    if (sdk.operation_name(kind, operation, &name, &length) != abi::kSuccess || !name) continue;
    Subscription& added = subscriptions[operation] = {
        choose(name), domain && settings().has_source(domain) ? new_offer(domain, name) : nullptr,
        kind_name.starts_with("HIP") ? abi::kHipResultBytes : abi::kOtherResultBytes};
    const bool is_wanted = added.offer && added.offer->announce();
    if (added.handler || is_wanted) chosen.push_back(operation);
  }
  if (chosen.empty()) return;
  // An empty choice means all of them.
  if (subscriptions.size() > kChoosableOperations) chosen.clear();
  void* callback = sdk.version < kSdk1 ? reinterpret_cast<void*>(on_callback<abi::Callback0>)
                                       : reinterpret_cast<void*>(on_callback<abi::Callback1>);
  succeeds(sdk.trace_by_callback(sdk.context, kind, chosen.data(), chosen.size(), callback,
                                 new std::vector(std::move(subscriptions))),
           kind_name);
}

void collect(std::string_view kind_name, RecordHandler handler) {
  const int32_t kind = kind_called(sdk.buffer_kind_name, kind_name);
  if (kind == 0 || !sdk.buffer) return;
  sdk.record_handlers[kind] = handler;
  succeeds(sdk.trace_by_buffer(sdk.context, kind, nullptr, 0, sdk.buffer), kind_name);
}

uint32_t sdk_version() { return sdk.version; }

// Not sooner: a flush while the SDK initialises its tools aborts the program.
void expect_records() {
  std::atomic<bool>& is_expected = of_this_process<Delivery>().is_expected;
  if (is_expected.load(std::memory_order_relaxed) || is_expected.exchange(true)) return;
  flush_regularly([] { flush_records(false); });
}

void note_short_record() {
  count_lost(1);
  if (of_this_process<Delivery>().has_short_record.exchange(true)) return;
  report("source_unavailable",
         "rocprofiler-sdk gives records shorter than its version should; they are left out");
}

LONGPOLE_EXPORT const void* longpole_rocm_configure(uint32_t version, void* client,
                                                    const void* caller) {
  const Unseen unseen;
  const auto is_wanted = [](const char* source) { return settings().has_source(source); };
  if (std::ranges::none_of(std::array{"hip", "hsa", "rccl", "roctx"}, is_wanted)) return nullptr;
  const std::string sdk_name = "rocprofiler-sdk " + std::to_string(version / kSdk1) + "." +
                               std::to_string(version / 100 % 100);
  const auto decline = [&](const std::string& reason) {
    report("source_unavailable", "HIP calls and GPU work are not recorded: " + sdk_name + reason);
    return nullptr;
  };
  if (version / kSdk1 != 1 && (version < 400 || version >= 700)) {
    return decline(" is unknown to Longpole, which knows 0.4 to 1.x. Try `--backend rocprofv3`");
  }
  if (is_configured.exchange(true)) return decline(" is the program's second. Use one ROCm");
  if (const char* missing = bind_functions(handle_of(library_at(caller)))) {
    return decline(std::string(" lacks ") + missing + ". Try `--backend rocprofv3`");
  }
  sdk.version = version;
  if (client && version < kSdk1) static_cast<abi::ClientId0*>(client)->name = "longpole";
  if (client && version >= kSdk1) static_cast<abi::ClientId1*>(client)->name = "longpole";
  return &kTool;
}

}  // namespace longpole::recorder::rocm

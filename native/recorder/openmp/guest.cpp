#include "openmp/guest.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "openmp/modules.hpp"
#include "openmp/tasks.hpp"

namespace longpole::recorder::openmp {
namespace {

constexpr int kMostCallbacks = 128, kNoSlot = -1;

constinit std::atomic<abi::Tool*> guest_tool = nullptr;
constinit std::atomic<abi::Function> guest_callbacks[kMostCallbacks];
constinit abi::Lookup runtime_lookup = nullptr;
constinit abi::SetCallback set_in_runtime = nullptr;
constinit abi::GetParallelInfo parallel_info = nullptr;
constinit abi::GetTaskInfo task_info = nullptr;

template <class Pointer>
abi::Function untyped(Pointer function) {
  return reinterpret_cast<abi::Function>(function);
}

// A sampling tool asks for this in a signal handler.
Data* guests_slot(Data* parallel) {
  static LONGPOLE_THREAD_LOCAL Data spare{};
  if (!parallel) return nullptr;
  return parallel->ptr ? &static_cast<Team*>(parallel->ptr)->guests_slot : &spare;
}

template <int slot = kNoSlot, class... Arguments>
void tell_guest(int callback, Arguments... arguments) {
  const abi::Function function = guest_callbacks[callback].load(std::memory_order_acquire);
  if (!function) return;
  std::tuple given{arguments...};
  if constexpr (slot != kNoSlot) std::get<slot>(given) = guests_slot(std::get<slot>(given));
  std::apply(reinterpret_cast<void (*)(Arguments...)>(function), given);
}

// `slot` is the position of the parallel region's among the arguments.
template <int callback, auto ours, int slot = kNoSlot>
Relay relay() {
  const auto both = []<class... Arguments>(void (*)(Arguments...)) {
    return +[](Arguments... arguments) {
      tell_guest<slot>(callback, arguments...);
      ours(arguments...);
    };
  }(ours);
  return {callback, untyped(ours), untyped(both)};
}

// The guest's slot exists only once ours does.

void relay_parallel_begin(Data* task, const void* frame, Data* parallel, unsigned threads,
                          int flags, const void* code) {
  on_parallel_begin(task, frame, parallel, threads, flags, code);
  tell_guest<2>(abi::PARALLEL_BEGIN, task, frame, parallel, threads, flags, code);
}

void relay_implicit_task(int endpoint, Data* parallel, Data* task, unsigned threads, unsigned index,
                         int flags) {
  if (endpoint != abi::kEnd) on_implicit_task(endpoint, parallel, task, threads, index, flags);
  tell_guest<1>(abi::IMPLICIT_TASK, endpoint, parallel, task, threads, index, flags);
  if (endpoint == abi::kEnd) on_implicit_task(endpoint, parallel, task, threads, index, flags);
}

void relay_reduction(abi::Sync sync, int endpoint, Data* parallel, Data* task, const void* code) {
  tell_guest<2>(abi::REDUCTION, sync, endpoint, parallel, task, code);
}

void relay_dispatch(Data* parallel, Data* task, int kind, Data instance) {
  tell_guest<0>(abi::DISPATCH, parallel, task, kind, instance);
}

// A runtime that makes OpenMP 5.1's target callbacks for us leaves out the older ones.

constinit std::atomic<uint64_t> ids_for_guest = 0;
LONGPOLE_THREAD_LOCAL uint64_t guests_target = 0, guests_operation = 0;
constinit std::atomic<bool> guest_traces_devices = false;

bool wants_older(int callback) { return !guest_callbacks[callback]; }

void relay_target(int target, int endpoint, int device, Data* task, Data* target_task, Data* data,
                  const void* code) {
  tell_guest(abi::TARGET_EMI, target, endpoint, device, task, target_task, data, code);
  if (endpoint & abi::kBegin) guests_target = ++ids_for_guest;
  if (wants_older(abi::TARGET_EMI)) {
    if (data) data->value = guests_target;
    tell_guest(abi::TARGET, target, endpoint, device, task, guests_target, code);
  }
  if (endpoint & abi::kEnd) guests_target = 0;
  on_target(target, endpoint, device, task, target_task, data, code);
}

// An operation's id comes back in the device's records, so it belongs to whoever reads those.
uint64_t* guests_id(uint64_t* id, int endpoint, int callback) {
  if (!guest_traces_devices || !id) id = &guests_operation;
  if (endpoint & abi::kBegin && wants_older(callback)) *id = ++ids_for_guest;
  return id;
}

void relay_data_op(int endpoint, Data* task, Data* data, uint64_t* id, int operation, void* source,
                   int source_device, void* destination, int destination_device, size_t bytes,
                   const void* code) {
  uint64_t* theirs = guests_id(id, endpoint, abi::TARGET_DATA_OP_EMI);
  tell_guest(abi::TARGET_DATA_OP_EMI, endpoint, task, data, theirs, operation, source,
             source_device, destination, destination_device, bytes, code);
  if (endpoint & abi::kBegin && wants_older(abi::TARGET_DATA_OP_EMI)) {
    tell_guest(abi::TARGET_DATA_OP, guests_target, *theirs, operation, source, source_device,
               destination, destination_device, bytes, code);
  }
  on_data_op(endpoint, task, data, guest_traces_devices ? nullptr : id, operation, source,
             source_device, destination, destination_device, bytes, code);
}

void relay_submit(int endpoint, Data* data, uint64_t* id, unsigned teams) {
  uint64_t* theirs = guests_id(id, endpoint, abi::TARGET_SUBMIT_EMI);
  tell_guest(abi::TARGET_SUBMIT_EMI, endpoint, data, theirs, teams);
  if (endpoint & abi::kBegin && wants_older(abi::TARGET_SUBMIT_EMI))
    tell_guest(abi::TARGET_SUBMIT, guests_target, *theirs, teams);
  on_submit(endpoint, data, guest_traces_devices ? nullptr : id, teams);
}

constinit std::atomic<abi::Lookup> device_lookup = nullptr;

abi::Function look_up_in_device(const char* name) {
  const abi::Function function = device_lookup.load()(name);
  if (function && strcmp(name, "ompt_start_trace") == 0 && !guest_traces_devices.exchange(true))
    report("stepped_aside", "the records of OpenMP's devices are left to another tool");
  return function;
}

// A device has one reader of its records. The lookup of all devices is one function in every
// runtime that we know; any other is handed over unwatched.
void relay_device_initialize(int number, const char* type, void* device, abi::Lookup lookup,
                             const char* documentation) {
  abi::Lookup known = nullptr;
  const bool is_watched =
      lookup && (device_lookup.compare_exchange_strong(known, lookup) || known == lookup);
  tell_guest(abi::DEVICE_INITIALIZE, number, type, device, is_watched ? look_up_in_device : lookup,
             documentation);
  if (is_watched && !guest_traces_devices)
    on_device_initialize(number, type, device, lookup, documentation);
}

// What the guest may ask of the runtime.

constinit int relay_results[kMostCallbacks];

int newer_form_of(int callback) {
  return callback == abi::TARGET           ? abi::TARGET_EMI
         : callback == abi::TARGET_DATA_OP ? abi::TARGET_DATA_OP_EMI
         : callback == abi::TARGET_SUBMIT  ? abi::TARGET_SUBMIT_EMI
                                           : callback;
}

int set_guests_callback(int callback, abi::Function function) {
  if (callback < 0 || callback >= kMostCallbacks) return set_in_runtime(callback, function);
  guest_callbacks[callback] = function;
  if (const int result = relay_results[newer_form_of(callback)]; result >= abi::kSetSometimes)
    return result;
  const auto found = std::ranges::find(relays(), callback, &Relay::callback);
  return set_in_runtime(callback, function && found != relays().end() ? found->both : function);
}

int get_guests_callback(int callback, abi::Function* function) {
  if (callback < 0 || callback >= kMostCallbacks || !guest_callbacks[callback]) return 0;
  *function = guest_callbacks[callback];
  return 1;
}

int get_parallel_info(int level, Data** parallel, int* team_size) {
  const int result = parallel_info(level, parallel, team_size);
  if (result == abi::kInfoAvailable && parallel) *parallel = guests_slot(*parallel);
  return result;
}

int get_task_info(int level, int* flags, Data** task, void** frame, Data** parallel, int* thread) {
  const int result = task_info(level, flags, task, frame, parallel, thread);
  if (result == abi::kInfoAvailable && parallel) *parallel = guests_slot(*parallel);
  return result;
}

// Unlike the others, ompt_finalize_tool goes to the runtime, which ends its threads to deliver what
// is outstanding. That ends our recording of it too.
abi::Function look_up(const char* name) {
  const std::pair<const char*, abi::Function> own[] = {
      {"ompt_set_callback", untyped(set_guests_callback)},
      {"ompt_get_callback", untyped(get_guests_callback)},
      {"ompt_get_parallel_info", untyped(get_parallel_info)},
      {"ompt_get_task_info", untyped(get_task_info)}};
  const abi::Function real = runtime_lookup(name);
  for (const auto& [known, function] : own) {
    if (real && strcmp(name, known) == 0) return function;
  }
  return real;
}

void silence_guest() {
  for (int callback = 0; callback < kMostCallbacks; ++callback) {
    if (guest_callbacks[callback]) set_guests_callback(callback, nullptr);
  }
}

abi::Tool* start_tool_in(const char* path, int flags, unsigned version, const char* name) {
  void* library = open_library(path, RTLD_LAZY | flags);
  const auto start = library ? abi::StartTool(find_symbol(library, "ompt_start_tool")) : nullptr;
  return start ? start(version, name) : nullptr;
}

}  // namespace

std::span<const Relay> relays() {
  static const Relay all[] = {
      relay<abi::THREAD_END, on_thread_end>(),
      {abi::PARALLEL_BEGIN, untyped(on_parallel_begin), untyped(relay_parallel_begin)},
      relay<abi::PARALLEL_END, on_parallel_end, 0>(),
      {abi::IMPLICIT_TASK, untyped(on_implicit_task), untyped(relay_implicit_task)},
      relay<abi::WORK, on_work, 2>(),
      relay<abi::MASKED, on_masked, 1>(),
      relay<abi::SYNC_REGION, on_sync_region, 2>(),
      relay<abi::SYNC_REGION_WAIT, on_sync_region_wait, 2>(),
      relay<abi::TASK_CREATE, on_task_create>(),
      relay<abi::DEPENDENCES, on_dependences>(),
      relay<abi::TASK_SCHEDULE, on_task_schedule>(),
      relay<abi::MUTEX_ACQUIRE, on_mutex_acquire>(),
      relay<abi::MUTEX_ACQUIRED, on_mutex_acquired>(),
      relay<abi::MUTEX_RELEASED, on_mutex_released>(),
      relay<abi::NEST_LOCK, on_nest_lock>(),
      {abi::TARGET_EMI, untyped(on_target), untyped(relay_target)},
      {abi::TARGET_DATA_OP_EMI, untyped(on_data_op), untyped(relay_data_op)},
      {abi::TARGET_SUBMIT_EMI, untyped(on_submit), untyped(relay_submit)},
      {abi::DEVICE_INITIALIZE, untyped(on_device_initialize), untyped(relay_device_initialize)},
      relay<abi::DEVICE_FINALIZE, on_device_finalize>(),
      {abi::REDUCTION, nullptr, untyped(relay_reduction)},
      {abi::DISPATCH, nullptr, untyped(relay_dispatch)}};
  return all;
}

// In the order in which the runtime would have looked.
abi::Tool* find_guest(abi::StartTool next, const void* runtime, unsigned version,
                      const char* name) {
  abi::Tool* tool = next ? next(version, name) : nullptr;
  // A runtime that a plugin brought sees that plugin's libraries, which we do not.
  if (const std::optional<Module> module = Module::at(runtime); !next && module)
    tool = start_tool_in(module->path(), RTLD_NOLOAD, version, name);
  const char* listed = getenv("OMP_TOOL_LIBRARIES");
  for (std::string_view rest = listed ? listed : ""; !tool && !rest.empty();) {
    const std::string path(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(path.size() + 1, rest.size()));
    if (!path.empty()) tool = start_tool_in(path.c_str(), 0, version, name);
  }
  if (!tool && find_symbol(RTLD_DEFAULT, "__tsan_init")) {
    const std::optional<Module> module = Module::at(runtime);
    const std::string path = module ? module->path() : "";
    const std::string beside = path.substr(0, path.rfind('/') + 1) + "libarcher.so";
    tool = start_tool_in(beside.c_str(), 0, version, name);
    if (!tool) tool = start_tool_in("libarcher.so", 0, version, name);
  }
  return tool;
}

bool initialize_guest(abi::Tool& guest, abi::Lookup lookup, int host_device) {
  runtime_lookup = lookup;
  set_in_runtime = reinterpret_cast<abi::SetCallback>(lookup("ompt_set_callback"));
  parallel_info = reinterpret_cast<abi::GetParallelInfo>(lookup("ompt_get_parallel_info"));
  task_info = reinterpret_cast<abi::GetTaskInfo>(lookup("ompt_get_task_info"));
  for (const Relay& each : relays()) {
    if (each.ours) relay_results[each.callback] = set_in_runtime(each.callback, each.both);
  }
  if (!guest.initialize(look_up, host_device, &guest.tool_data)) return silence_guest(), false;
  keep_tasks_aside();
  guest_tool = &guest;
  return true;
}

void finalize_guest() {
  abi::Tool* guest = guest_tool.exchange(nullptr);
  if (guest && guest->finalize) guest->finalize(&guest->tool_data);
}

}  // namespace longpole::recorder::openmp

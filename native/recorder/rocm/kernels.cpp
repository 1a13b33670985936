#include "rocm/kernels.hpp"

#include <array>
#include <deque>
#include <unordered_map>

#include "clients/clients.hpp"
#include "rocm/code_objects.hpp"
#include "rocm/gpus.hpp"
#include "rocm/process.hpp"
#include "rocm/sdk.hpp"

namespace longpole::recorder::rocm {
namespace {

// A kernel's last dispatch is reported up to a flush after its code is unloaded.
constexpr Time kKeptAfterUnloading = 10 * kSecond;

struct Shape {
  abi::Handle queue;
  uint32_t scratch_bytes, lds_bytes;
  std::array<uint32_t, 3> workgroup, grid;
  bool operator==(const Shape&) const = default;
};

// Most of a library's kernels never run, so a name is written at its first dispatch.
struct Kernel {
  std::string symbol, code_object;
  uint32_t vgprs, accum_vgprs, sgprs;
  Name name, last_args;
  Shape last_shape;
};

struct Kernels {
  std::mutex mutex;
  std::unordered_map<uint64_t, std::string> code_objects;
  std::unordered_map<uint64_t, Kernel> by_id;
  std::deque<std::pair<Time, uint64_t>> unloaded;
};

void notify_of(const abi::CodeObject& object) {
  const bool is_in_memory = object.storage == abi::kStoredInMemory && object.memory;
  clients::notify(
      {.kind = LONGPOLE_CODE_OBJECT,
       .domain = "hsa",
       .id = object.id,
       .parent = object.agent,
       .device = gpu_of_agent(object.agent),
       .name = object.uri ? object.uri : "",
       .image = is_in_memory ? std::string_view(object.memory, object.memory_size) : ""});
}

void on_code_object(const Callback& call) {
  const auto* object = whole<abi::CodeObject>(call.payload);
  if (!object) return;
  call.is_enter ? notify_of(*object) : clients::withdraw(LONGPOLE_CODE_OBJECT, "hsa", object->id);
  const std::string file = call.is_enter ? keep_code_object(*object) : "";
  Kernels& kernels = of_this_process<Kernels>();
  const Locked locked(kernels.mutex);
  file.empty() ? void(kernels.code_objects.erase(object->id))
               : void(kernels.code_objects[object->id] = file);
}

void on_kernel_symbol(const Callback& call) {
  const auto* symbol = whole<abi::KernelSymbol>(call.payload);
  if (!symbol || !symbol->name) return;
  std::string_view name = symbol->name;
  if (name.ends_with(".kd")) name.remove_suffix(3);
  const clients::Notice notice{.kind = LONGPOLE_KERNEL_SYMBOL,
                               .domain = "hsa",
                               .id = symbol->id,
                               .parent = symbol->code_object,
                               .name = name};
  call.is_enter ? clients::notify(notice)
                : clients::withdraw(notice.kind, notice.domain, notice.id);
  Kernels& kernels = of_this_process<Kernels>();
  const Locked locked(kernels.mutex);
  if (!call.is_enter) return void(kernels.unloaded.emplace_back(now(), symbol->id));
  const auto object = kernels.code_objects.find(symbol->code_object);
  kernels.by_id[symbol->id] = {std::string(name),
                               object == kernels.code_objects.end() ? "" : object->second,
                               symbol->vgprs, symbol->accum_vgprs, symbol->sgprs};
  const Time long_ago =
      now() - kKeptAfterUnloading - 2 * std::min(settings().flush_every, kNever / 4);
  for (auto& old = kernels.unloaded; !old.empty() && old.front().first < long_ago;
       old.pop_front()) {
    kernels.by_id.erase(old.front().second);
  }
}

// As the reader of rocprofv3's files gives them. The grid counts work-items.
Name args_of(const Kernel& kernel, const Shape& shape) {
  const auto list = [](const std::array<uint32_t, 3>& size) {
    return "[" + std::to_string(size[0]) + "," + std::to_string(size[1]) + "," +
           std::to_string(size[2]) + "]";
  };
  std::string json = "{\"grid\":" + list(shape.grid) + ",\"workgroup\":" + list(shape.workgroup);
  const auto add = [&](const char* key, uint64_t value) {
    json.append(",\"").append(key).append("\":").append(std::to_string(value));
  };
  add("queue", shape.queue);
  add("lds_bytes", shape.lds_bytes);
  add("scratch_bytes", shape.scratch_bytes);
  if (!kernel.symbol.empty()) {
    add("vgprs", kernel.vgprs);
    add("accum_vgprs", kernel.accum_vgprs);
    add("sgprs", kernel.sgprs);
  }
  if (!kernel.code_object.empty()) json += ",\"code_object\":\"" + kernel.code_object + "\"";
  return name_of(json + "}");
}

}  // namespace

void trace_kernel_symbols() {
  subscribe("CODE_OBJECT", [](const char*) -> Handler {
    return [has_kernels = settings().has_kind("kernel")](const Callback& call) {
      if (call.is_enter) expect_records();
      if (!has_kernels) return;
      if (call.operation == abi::kCodeObjectLoad) on_code_object(call);
      if (call.operation == abi::kKernelSymbol) on_kernel_symbol(call);
    };
  });
}

void describe_kernel(const abi::Dispatch& dispatch, LateSpan& span) {
  Kernels& kernels = of_this_process<Kernels>();
  const Locked locked(kernels.mutex);
  Kernel& kernel = kernels.by_id[dispatch.kernel];
  if (!kernel.name) {
    kernel.name = kernel.symbol.empty() ? name_of("kernel " + std::to_string(dispatch.kernel))
                                        : demangled_name_of(kernel.symbol.c_str());
  }
  const Shape shape{dispatch.queue, dispatch.scratch_bytes, dispatch.lds_bytes,
                    std::to_array(dispatch.workgroup), std::to_array(dispatch.grid)};
  if (!kernel.last_args || shape != kernel.last_shape) {
    kernel.last_args = args_of(kernel, shape);
    kernel.last_shape = shape;
  }
  span.name = kernel.name;
  span.shared_args = kernel.last_args;
}

}  // namespace longpole::recorder::rocm

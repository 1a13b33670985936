// The entry points that NVTX looks for in NVTX_INJECTION64_PATH. Every library that was built with
// NVTX 3 has a table of its own, and calls them for itself.

#include "core/recorder.hpp"
#include "nvtx/events.hpp"
#include "nvtx/schema.hpp"

namespace longpole::recorder::nvtx {
namespace {

using Handle = nvtxDomainHandle_t;
using Attributes = const nvtxEventAttributes_t*;

Name name_from(const char* text) { return name_of(text); }
Name name_from(const wchar_t* text) { return name_of(utf8(text)); }

// Pushes, starts or marks: in a given domain, in the default one, or with only a text.
template <auto act, class... Details>
auto in_domain(Handle handle, Details... details) {
  const Domain& domain = domain_of(handle);
  return act(domain, description_of(domain, details...));
}

template <auto act>
auto with_attributes(Attributes attributes) {
  return in_domain<act>(nullptr, attributes);
}

template <auto act, class Letter>
auto with_text(const Letter* text) {
  return act(domain_of(nullptr), Description{name_from(text)});
}

template <class Letter>
Handle create_domain(const Letter* name) {
  return reinterpret_cast<Handle>(const_cast<Domain*>(&domain_named(utf8(name))));
}

template <class Letter>
nvtxStringHandle_t register_string(Handle, const Letter* text) {
  return reinterpret_cast<nvtxStringHandle_t>(const_cast<NameEntry*>(name_from(text)));
}

template <class Letter>
void name_domain_category(Handle handle, uint32_t category, const Letter* text) {
  auto& categories = domain_of(handle).categories;
  const std::string name = utf8(text);
  const std::string* known = categories.find(category);
  if (!known || *known != name) categories.set(category, name);
}

template <class Letter>
void name_category(uint32_t category, const Letter* text) {
  name_domain_category(nullptr, category, text);
}

template <class Letter>
void name_os_thread(uint32_t id, const Letter* text) {
  name_thread_with_id(id, name_from(text));
}

nvtxResourceHandle_t name_resource(Handle, nvtxResourceAttributes_t* resource) {
  if (resource && (resource->identifierType == NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE ||
                   resource->identifierType == NVTX_RESOURCE_TYPE_GENERIC_THREAD_POSIX)) {
    name_thread_with_id(resource->identifier.ullValue,
                        message_of(resource->messageType, resource->message));
  }
  return nullptr;
}

// One of a library's tables. An older NVTX has fewer slots, or none; it makes the unset ones idle.
class Slots {
 public:
  Slots(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (!callbacks.GetModuleFunctionTable(module, &table_, &size_) || !table_) size_ = 0;
  }

  template <class Function>
  void set(unsigned id, Function function) const {
    if (id < size_ && table_[id]) *table_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned size_ = 0;
};

// NVTX's own typedef checks each function's type.
#define LONGPOLE_FILL(module, name, ...) \
  slots.set<nvtx##name##_impl_fntype>(NVTX_CBID_##module##_##name, __VA_ARGS__)

void fill_core(const Slots& slots) {
  LONGPOLE_FILL(CORE, MarkEx, with_attributes<add_mark>);
  LONGPOLE_FILL(CORE, MarkA, with_text<add_mark, char>);
  LONGPOLE_FILL(CORE, MarkW, with_text<add_mark, wchar_t>);
  LONGPOLE_FILL(CORE, RangeStartEx, with_attributes<start>);
  LONGPOLE_FILL(CORE, RangeStartA, with_text<start, char>);
  LONGPOLE_FILL(CORE, RangeStartW, with_text<start, wchar_t>);
  LONGPOLE_FILL(CORE, RangeEnd, stop_range);
  LONGPOLE_FILL(CORE, RangePushEx, with_attributes<push>);
  LONGPOLE_FILL(CORE, RangePushA, with_text<push, char>);
  LONGPOLE_FILL(CORE, RangePushW, with_text<push, wchar_t>);
  LONGPOLE_FILL(CORE, RangePop, [] { return pop(domain_of(nullptr)); });
  LONGPOLE_FILL(CORE, NameCategoryA, name_category<char>);
  LONGPOLE_FILL(CORE, NameCategoryW, name_category<wchar_t>);
  LONGPOLE_FILL(CORE, NameOsThreadA, name_os_thread<char>);
  LONGPOLE_FILL(CORE, NameOsThreadW, name_os_thread<wchar_t>);
}

void fill_domains(const Slots& slots) {
  LONGPOLE_FILL(CORE2, DomainMarkEx, in_domain<add_mark, Attributes>);
  LONGPOLE_FILL(CORE2, DomainRangeStartEx, in_domain<start, Attributes>);
  LONGPOLE_FILL(CORE2, DomainRangeEnd, [](Handle, nvtxRangeId_t id) { stop_range(id); });
  LONGPOLE_FILL(CORE2, DomainRangePushEx, in_domain<push, Attributes>);
  LONGPOLE_FILL(CORE2, DomainRangePop, [](Handle handle) { return pop(domain_of(handle)); });
  LONGPOLE_FILL(CORE2, DomainResourceCreate, name_resource);
  LONGPOLE_FILL(CORE2, DomainNameCategoryA, name_domain_category<char>);
  LONGPOLE_FILL(CORE2, DomainNameCategoryW, name_domain_category<wchar_t>);
  LONGPOLE_FILL(CORE2, DomainRegisterStringA, register_string<char>);
  LONGPOLE_FILL(CORE2, DomainRegisterStringW, register_string<wchar_t>);
  LONGPOLE_FILL(CORE2, DomainCreateA, create_domain<char>);
  LONGPOLE_FILL(CORE2, DomainCreateW, create_domain<wchar_t>);
}

#undef LONGPOLE_FILL
#define LONGPOLE_FILL(name, ...)                    \
  if (NVTX3EXT_CBID_nvtx##name < segment.slotCount) \
  segment.functionSlots[NVTX3EXT_CBID_nvtx##name] = \
      reinterpret_cast<intptr_t>(static_cast<decltype(&nvtx##name)>(__VA_ARGS__))

void fill_payloads(const nvtxExtModuleSegment_t& segment) {
  using Payloads = const nvtxPayloadData_t*;
  LONGPOLE_FILL(PayloadSchemaRegister, register_schema);
  LONGPOLE_FILL(PayloadEnumRegister, register_enumeration);
  LONGPOLE_FILL(MarkPayload, in_domain<add_mark, Payloads, size_t>);
  LONGPOLE_FILL(RangePushPayload, in_domain<push, Payloads, size_t>);
  LONGPOLE_FILL(RangePopPayload, [](Handle handle, Payloads payloads, size_t count) {
    return pop(domain_of(handle), payloads, count);
  });
  LONGPOLE_FILL(RangeStartPayload, in_domain<start, Payloads, size_t>);
  LONGPOLE_FILL(RangeEndPayload, [](Handle, uint64_t id, Payloads, size_t) { stop_range(id); });
  LONGPOLE_FILL(DomainIsEnabled,
                [](Handle handle) -> uint8_t { return domain_of(handle).is_recorded; });
}

#undef LONGPOLE_FILL

bool is_wanted() {
  return !settings().output.empty() &&
         (settings().has_source("nvtx") || settings().has_source("nccl"));
}

}  // namespace

LONGPOLE_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  if (!get_table || !is_wanted()) return 0;
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (!callbacks || callbacks->struct_size < sizeof *callbacks) return 0;
  fill_core({*callbacks, NVTX_CB_MODULE_CORE});
  fill_domains({*callbacks, NVTX_CB_MODULE_CORE2});
  return 1;
}

LONGPOLE_EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  // The versions whose layouts were compared: NCCL carries the older.
  constexpr uint16_t kOldest = 0x0103, kNewest = 0x0104;
  if (!module || module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || module->compatId < kOldest ||
      module->compatId > kNewest || module->segmentsCount == 0 || !is_wanted()) {
    return 0;
  }
  fill_payloads(module->segments[0]);
  return 1;
}

}  // namespace longpole::recorder::nvtx

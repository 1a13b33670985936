#include "cuda/notices.hpp"

#include "clients/clients.hpp"

namespace longpole::recorder::cuda {

void notify_of(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  const Unseen unseen;
  uint32_t context = 0, number = 0;
  if (!data.context || cupti.cuptiGetContextId(data.context, &context) != CUPTI_SUCCESS) return;
  const bool has_device = cupti.cuptiGetDeviceId(data.context, &number) == CUPTI_SUCCESS;
  const int64_t device = has_device ? number : kUnknown;
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    return clients::withdraw(LONGPOLE_CONTEXT, "cuda", context);
  }
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    return module ? clients::withdraw(LONGPOLE_CODE_OBJECT, "cuda", module->moduleId) : void();
  }
  // A context may load modules before it is said to be made. A second notice of it is ignored.
  clients::notify({.kind = LONGPOLE_CONTEXT, .domain = "cuda", .id = context, .device = device});
  if (id != CUPTI_CBID_RESOURCE_MODULE_LOADED || !module) return;
  clients::notify({.kind = LONGPOLE_CODE_OBJECT,
                   .domain = "cuda",
                   .id = module->moduleId,
                   .parent = context,
                   .device = device,
                   .image = {module->pCubin, module->pCubin ? module->cubinSize : 0}});
}

}  // namespace longpole::recorder::cuda

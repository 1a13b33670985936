#include "nvtx/domain.hpp"

#include "core/settings.hpp"

namespace longpole::recorder::nvtx {
namespace {

constinit Registry<std::string, const Domain*> domains;
constinit std::atomic<const Domain*> default_domain = nullptr;

}  // namespace

const Domain& domain_named(const std::string& name) {
  if (const auto* known = domains.find(name)) return **known;
  const bool is_nccl = name == "NCCL";
  const bool is_recorded =
      settings().has_source(is_nccl ? "nccl" : "nvtx") && settings().has_kind("range");
  return *domains.add(name, new Domain{name, is_nccl, is_recorded});
}

const Domain& domain_of(nvtxDomainHandle_t handle) {
  if (handle) return *reinterpret_cast<const Domain*>(handle);
  if (!default_domain) default_domain = &domain_named("");
  return *default_domain;
}

}  // namespace longpole::recorder::nvtx

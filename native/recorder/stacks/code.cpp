#include "stacks/code.hpp"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "core/system.hpp"
#include "stacks/reference.hpp"

namespace longpole::recorder {
namespace {

constexpr const char* kOwnProgram = "/proc/self/exe";

struct Holder {
  uintptr_t address = 0, bias = 0;
  bool is_found = false;
  std::string path, build_id;
};

std::string build_id_of(const dl_phdr_info& module) {
  for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = reinterpret_cast<const char*>(module.dlpi_addr + segment.p_vaddr);
    const size_t mask = segment.p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
      const size_t name = at + sizeof note, content = (name + note.n_namesz + mask) & ~mask;
      if (content + note.n_descsz > segment.p_memsz) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && !memcmp(notes + name, "GNU", 4)) {
        return hex_of_bytes({notes + content, note.n_descsz});
      }
      at = (content + note.n_descsz + mask) & ~mask;
    }
  }
  return {};
}

int find_holder(dl_phdr_info* module, size_t, void* untyped) {
  Holder& holder = *static_cast<Holder*>(untyped);
  for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    const uintptr_t offset = holder.address - module->dlpi_addr - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || offset >= segment.p_memsz) continue;
    holder.bias = module->dlpi_addr;
    holder.path = module->dlpi_name && *module->dlpi_name ? module->dlpi_name : kOwnProgram;
    holder.build_id = build_id_of(*module);
    return holder.is_found = true;
  }
  return 0;
}

}  // namespace

std::string code_reference(const void* return_address) {
  const Unseen unseen;
  Holder holder{.address = reinterpret_cast<uintptr_t>(return_address) - 1};
  if (return_address) dl_iterate_phdr(find_holder, &holder);
  if (!holder.is_found) return "unknown code";
  if (char path[PATH_MAX]; holder.path[0] != '/' || holder.path == kOwnProgram) {
    if (realpath(holder.path.c_str(), path)) holder.path = path;
  }
  const std::string version = holder.build_id.empty() ? file_stamp(holder.path) : holder.build_id;
  return "{{code " + hex_of(holder.address - holder.bias) + " " + version + " " +
         escaped_path(holder.path) + "}}";
}

}  // namespace longpole::recorder

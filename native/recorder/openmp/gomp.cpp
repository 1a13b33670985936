// Preloading LLVM's runtime would also change every child process, whatever that needs. So each
// process decides for itself, and points its calls of libgomp at the other. All of this runs under
// the dynamic linker's lock, or before there are threads.

#include "openmp/gomp.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/recorder.hpp"
#include "openmp/adapters.hpp"
#include "openmp/modules.hpp"

namespace longpole::recorder::openmp {
namespace {

struct StandIn {
  void* library;
  std::string path;
  Words replaced;  // by soname
};
constinit StandIn* stand_in = nullptr;

// With OMP_PROC_BIND, libgomp's constructor pins the first thread, and the stand-in would take that
// one processor for all there are.
struct Affinity {
  pid_t thread;
  cpu_set_t sets[8];
};
constinit Affinity* affinity_to_restore = nullptr;

void remember_affinity() {
  auto* affinity = new Affinity{gettid()};
  sched_getaffinity(0, sizeof affinity->sets, affinity->sets);
  delete std::exchange(affinity_to_restore, affinity);
}

void restore_affinity() {
  const Affinity* affinity = std::exchange(affinity_to_restore, nullptr);
  sched_setaffinity(affinity->thread, sizeof affinity->sets, affinity->sets);
  delete affinity;
}

std::string_view variable(const char* name) {
  const char* value = secure_getenv(name);
  return value ? value : "";
}

bool is_wanted(std::string_view path, std::string_view file, bool program_has_started) {
  const std::string_view when = variable("LONGPOLE_REPLACE_LIBGOMP");
  if (!settings().has_source("openmp") || when == "never") return false;
  const bool is_bundled = !file.starts_with("libgomp.so") || path.find("-packages/") != path.npos ||
                          path.find("torch/lib/") != path.npos;
  return when == "always" || !(program_has_started || is_bundled);
}

// Two runtimes of LLVM's kind abort when they meet. Conda's libgomp may be one.
bool has_other_runtime() {
  return std::ranges::any_of(Module::all(), [](const Module& module) {
    return module.soname().starts_with("libomp.so") || module.soname().starts_with("libomp-") ||
           module.soname().starts_with("libiomp");
  });
}

// Calls `visit(import, function)` for what the module takes from these libraries. The function is
// null if the stand-in lacks it.
template <class Visit>
void match_imports(const Module& module, const StandIn& to, const Words& from, Visit visit) {
  if (module.file().starts_with("libgomp")) return;
  for (const Import& import : module.imports()) {
    const bool is_theirs = !import.library || std::ranges::count(from, import.library) > 0;
    if (import.is_own || !is_theirs) continue;
    void* function = adapted(import.name, find_symbol(to.library, import.name, import.version));
    const bool is_surely_theirs = import.library || import.name[0] == 'G';
    if (function || is_surely_theirs) visit(import, function);
  }
}

void decline(const std::string& reason) {
  report("source_unavailable",
         "OpenMP is not recorded: libgomp has no tool interface, and " + reason);
}

// Its calls of its own functions would reach libgomp, which comes first.
void bind_to_itself(void* library) {
  const std::optional<Module> module = Module::at(find_symbol(library, "__kmpc_fork_call"));
  for (const Import& import : module->imports()) {
    if (void* own = find_symbol(library, import.name)) module->rebind(import, own);
  }
}

std::optional<StandIn> open_stand_in() {
  const std::string path(variable("LONGPOLE_LIBOMP"));
  if (path.empty()) {
    decline(
        "LLVM's libomp, which can take its place, was not found. Install it (Debian: libomp5, "
        "Fedora: libomp, conda: llvm-openmp), or name it in LONGPOLE_LIBOMP");
    return {};
  }
  void* library = open_library(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library || !find_symbol(library, "__kmpc_fork_call")) {
    decline(path + " cannot be loaded as LLVM's runtime. Name another in LONGPOLE_LIBOMP");
    return {};
  }
  return StandIn{library, path};
}

void replace(const Module& gomp) {
  if (!gomp.soname().starts_with("libgomp") || (!stand_in && has_other_runtime())) return;
  const std::optional<StandIn> other = stand_in ? *stand_in : open_stand_in();
  if (!other) return;
  const Words names{std::string(gomp.soname()), std::string(gomp.file())};
  const std::vector<Module> modules = Module::all();
  std::string lacking;
  for (const Module& module : modules) {
    match_imports(module, *other, names, [&](const Import& import, void* function) {
      // Writing what is there already shows whether it can be changed.
      if (lacking.empty() && !(function && module.rebind(import, *import.slot)))
        lacking = std::string(import.name) + ", which " + module.title() + " calls";
    });
  }
  if (!lacking.empty()) {
    return decline(other->path + " cannot take its place in " + lacking + ". Build with clang");
  }
  if (!stand_in) {
    stand_in = new StandIn(*other), has_stand_in = true;
    bind_to_itself(stand_in->library);
    // A program that loads Intel's runtime later, as MKL does, must go on as it would have.
    setenv("KMP_DUPLICATE_LIB_OK", "TRUE", 0);
  }
  stand_in->replaced.insert(stand_in->replaced.end(), names.begin(), names.end());
  for (const Module& module : modules) {
    match_imports(module, *stand_in, names, [&](const Import& import, void* function) {
      module.rebind(import, function);
      // The two differ in what schedule(runtime) means by default.
      if (strstr(import.name, "_runtime")) setenv("OMP_SCHEDULE", "dynamic", 0);
    });
  }
  remember_affinity();
}

// A plugin's constructs must meet the same runtime as the regions that they run in.
void follow(const Module& plugin) {
  std::string lacking;
  match_imports(plugin, *stand_in, stand_in->replaced, [&](const Import& import, void* function) {
    if (!function) lacking = import.name;
  });
  if (!lacking.empty()) {
    return decline(stand_in->path + " cannot take its place in " + lacking + ". So " +
                   plugin.title() +
                   " keeps it, apart from the rest of the program. If the two "
                   "share regions or locks, use --replace-libgomp never");
  }
  match_imports(plugin, *stand_in, stand_in->replaced,
                [&](const Import& import, void* function) { plugin.rebind(import, function); });
}

}  // namespace

void redirect_module(const char* path, const void* address, bool program_has_started) {
  const Unseen unseen;
  if (affinity_to_restore) restore_affinity();
  const std::optional<Module> module = Module::at(address);
  if (!module) return;
  if (!module->file().starts_with("libgomp")) return follow(*module);
  const bool is_its_plugin = module->file().starts_with("libgomp-plugin");
  if (!is_its_plugin && is_wanted(path, module->file(), program_has_started)) replace(*module);
}

void announce_stand_in() {
  static constinit std::atomic<bool> is_announced = false;
  if (!stand_in || is_announced.exchange(true)) return;
  say("OpenMP runs on " + stand_in->path +
      " instead of libgomp, which has no tool interface. To keep "
      "libgomp, use --replace-libgomp never");
}

}  // namespace longpole::recorder::openmp

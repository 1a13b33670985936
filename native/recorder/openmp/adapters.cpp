// Where LLVM's runtime would run GCC's code otherwise than libgomp does. Each adapter ends in a
// tail call, so that the runtime still sees the program's return address.

#include "openmp/adapters.hpp"

#include <alloca.h>
#include <fnmatch.h>

#include <cstdint>
#include <cstring>

namespace longpole::recorder::openmp {
namespace {

constexpr const char* kIncomplete[] = {"GOMP_target*",
                                       "GOMP_teams",
                                       "GOMP_loop_start",
                                       "GOMP_loop_ull_start",
                                       "GOMP_loop_*ordered_start",
                                       "GOMP_loop_*doacross_start",
                                       "GOMP_sections2_start"};

// libgomp ties every task. LLVM's runtime can deadlock on a mixture.
constexpr unsigned kUntied = 1;

using Body = void (*)(void* data);
using Copy = void (*)(void* to, void* from);
using StartTask = void (*)(Body, void* data, Copy, long bytes, long alignment, bool may_defer,
                           unsigned flags, void** dependences);
using StartLoop = void (*)(Body, void* data, Copy, long bytes, long alignment, unsigned flags,
                           unsigned long tasks, int priority, long start, long end, long step);
constinit StartTask real_task = nullptr;
constinit StartLoop real_loop[2] = {};

// LLVM's would give such a task the description of its variables, in place of their copies.
[[gnu::noinline]] void run_on_copy(Body body, void* data, Copy copy, long bytes, long alignment,
                                   bool, unsigned flags, void** dependences) {
  const auto room = reinterpret_cast<uintptr_t>(alloca(bytes + alignment));
  void* own = reinterpret_cast<void*>((room + alignment - 1) & ~uintptr_t(alignment - 1));
  copy(own, data);
  real_task(body, own, nullptr, bytes, alignment, false, flags, dependences);
}

void adapt_task(Body body, void* data, Copy copy, long bytes, long alignment, bool may_defer,
                unsigned flags, void** dependences) {
  const StartTask start = copy && !may_defer ? run_on_copy : real_task;
  start(body, data, copy, bytes, alignment, may_defer, flags & ~kUntied, dependences);
}

template <int form>
void adapt_loop(Body body, void* data, Copy copy, long bytes, long alignment, unsigned flags,
                unsigned long tasks, int priority, long start, long end, long step) {
  real_loop[form](body, data, copy, bytes, alignment, flags & ~kUntied, tasks, priority, start, end,
                  step);
}

template <class Function>
void* put_before(Function adapter, Function& real, void* function) {
  real = reinterpret_cast<Function>(function);
  return reinterpret_cast<void*>(adapter);
}

}  // namespace

void* adapted(const char* name, void* function) {
  for (const char* glob : kIncomplete) {
    if (fnmatch(glob, name, 0) == 0) return nullptr;
  }
  const auto is = [&](const char* known) { return function && strcmp(name, known) == 0; };
  if (is("GOMP_task")) return put_before(adapt_task, real_task, function);
  if (is("GOMP_taskloop")) return put_before(adapt_loop<0>, real_loop[0], function);
  if (is("GOMP_taskloop_ull")) return put_before(adapt_loop<1>, real_loop[1], function);
  return function;
}

}  // namespace longpole::recorder::openmp

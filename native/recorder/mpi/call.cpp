#include "mpi/call.hpp"

#include <algorithm>

namespace longpole::recorder::mpi {
namespace {

constinit uintptr_t library_start = 0, library_bytes = 0;
LONGPOLE_THREAD_LOCAL uint32_t calls_under_way = 0;

// Within a call, the program's callbacks may call MPI, and so may Open MPI's plugins. A function
// of the library that ends by calling another returns to us.
bool is_librarys_own(const void* caller) {
  if (reinterpret_cast<uintptr_t>(caller) - library_start < library_bytes) return true;
  if (calls_under_way == 0) return false;
  const std::string_view name = LoadedCode::name_at(caller);
  return name.starts_with("mca_") || name.starts_with("libmca_") || name.starts_with("liblongpole");
}

}  // namespace

void set_library_code(std::span<const char> code) {
  library_start = reinterpret_cast<uintptr_t>(code.data()), library_bytes = code.size();
}

Function::Function(const Signature& signature)
    : signature(signature),
      is_kept(settings().has_kind("mpi")),
      keeps_each_poll(matches_any(settings().extra_calls, signature.name)),
      offer("mpi", signature.name) {
  places.fill(kMostArguments);
  for (std::string_view rest = signature.arguments; !rest.empty(); ++arity) {
    const std::string_view argument = rest.substr(0, rest.find(' '));
    const size_t role = std::ranges::find(kRoleNames, argument) - kRoleNames;
    if (role < places.size()) places[role] = arity;
    rest.remove_prefix(std::min(argument.size() + 1, rest.size()));
  }
}

Name Function::first_span_name() {
  name.store(name_of(std::string_view(signature.name)), std::memory_order_release);
  return name;
}

int Call::carry_out(const void* caller) {
  if (is_librarys_own(caller)) return invoke();
  ++calls_under_way;
  clients::enter(function.offer, {.arguments = words_, .owner = this});
  function.signature.handler(*this);
  clients::leave(function.offer,
                 {.arguments = words_, .owner = this, .result = &result, .bytes = bytes_});
  --calls_under_way;
  return result;
}

}  // namespace longpole::recorder::mpi

// Steps in at the entrance of the MPI library, by changing what its symbols stand for.
//
// Exporting the functions would make them exist for programs that only probe for MPI, or for
// functions that their library lacks. And it would miss all that calls PMPI: other tools, which so
// come before us, and Fortran's bindings.

#include "mpi/source.hpp"

#include <algorithm>
#include <string>

#include "mpi/signatures.hpp"

namespace longpole::recorder::mpi {
namespace {

constexpr size_t kFunctionCount = std::size(kSignatures);
constinit Function* functions[kFunctionCount] = {};

constexpr size_t arity_of(std::string_view arguments) {
  size_t arity = !arguments.empty();
  for (const char letter : arguments) arity += letter == ' ';
  return arity;
}

template <class... Words>
[[gnu::noinline]] int carry_out(Words... words, size_t number, const void* caller) {
  return Call(*functions[number], words...).carry_out(caller);
}

template <size_t>
using AWord = Word;

template <size_t kNumber, size_t... kPlaces>
int entrance(AWord<kPlaces>... words) {
  return carry_out<AWord<kPlaces>...>(words..., kNumber, __builtin_return_address(0));
}

template <size_t kNumber, size_t... kPlaces>
void* entrance_with(std::index_sequence<kPlaces...>) {
  return reinterpret_cast<void*>(&entrance<kNumber, kPlaces...>);
}

template <size_t... kNumbers>
std::array<void*, kFunctionCount> entrances(std::index_sequence<kNumbers...>) {
  return {entrance_with<kNumbers>(
      std::make_index_sequence<arity_of(kSignatures[kNumbers].arguments)>())...};
}

void decline(const LoadedCode& code, const std::string& why) {
  static constinit bool has_said = false;
  if (std::exchange(has_said, true)) return;
  report("source_unavailable",
         "calls to " + std::string(code.name()) + " are not recorded: " + why);
}

void step_in(const LoadedCode& code, std::span<const LoadedCode> all_code) {
  if (!library.learn(code, all_code)) {
    return decline(code, "it is not MPI 3 or later with the interface of MPICH, Open MPI or MPI 5");
  }
  set_library_code(code.extent());
  const auto ours = entrances(std::make_index_sequence<kFunctionCount>());
  std::vector<LoadedCode::Detour> detours;
  for (size_t number = 0; number < kFunctionCount; ++number) {
    const std::string name = kSignatures[number].name, profiled = 'P' + name;
    void* const real = code.address_of(name.c_str());
    if (!real) continue;
    functions[number] = new Function(kSignatures[number]);
    functions[number]->real.address = real;
    detours.push_back({name, real, ours[number]});
    // Where the two differ, the one may do more than the other.
    if (code.address_of(profiled.c_str()) == real) {
      detours.push_back({profiled, real, ours[number]});
    }
  }
  if (const int error = code.redefine(detours)) {
    return decline(code,
                   std::string("the system forbids changing its symbols: ") + strerror(error));
  }
  for (const LoadedCode& user : all_code) user.rebind(detours);
}

bool is_library(const LoadedCode& code) {
  return code.address_of("PMPI_Init") && code.address_of("PMPI_Comm_rank");
}

bool is_recorded(const LoadedCode& code) {
  return code.address_of("MPI_Init") == entrance_with<0>(std::make_index_sequence<2>());
}

// A program that is built for gprof keeps the notices of loading to itself.
__attribute__((constructor)) void on_load() { look_for_library(); }

}  // namespace

void look_for_library() {
  if (!settings().has_source("mpi")) return;
  const int programs_errno = errno;
  const std::vector<LoadedCode> all_code = LoadedCode::all();
  for (const LoadedCode& code : all_code) {
    if (!is_library(code) || is_recorded(code)) continue;
    if (std::ranges::any_of(all_code, is_recorded)) {
      decline(code, "another MPI library was loaded first");
    } else {
      step_in(code, all_code);
    }
  }
  errno = programs_errno;
}

}  // namespace longpole::recorder::mpi

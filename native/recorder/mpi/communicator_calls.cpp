// The calls that make, name and free communicators.

#include "mpi/communicators.hpp"
#include "mpi/handlers.hpp"

namespace longpole::recorder::mpi {
namespace {

Message creation_on(const Communicator& communicator) {
  return {.collective = CollectiveKind::CREATE_HANDLE, .communicator = communicator.id};
}

}  // namespace

// The copy may not be ready to be asked for its members.
void duplicate(Call& call) {
  if (!call.run_and_end()) return;
  Communicator& parent = communicators().of(call.handle(Role::COMM));
  communicators().add(call.pointee(Role::OBJECT), call.function.signature.name,
                      parent.next_childs_key(), parent.members);
  add_collective(call, creation_on(parent));
}

// Every rank of the parent calls it, and some may be left out of the result.
void derive(Call& call) {
  if (!call.run_and_end()) return;
  Communicator& parent = communicators().of(call.handle(Role::COMM));
  const uint64_t key = parent.next_childs_key();
  if (const Handle made = call.pointee(Role::OBJECT); made != library.no_communicator) {
    communicators().add(made, call.function.signature.name, key, communicators().members_of(made));
  }
  add_collective(call, creation_on(parent));
}

// Only the ranks of the result call it. Calls that may overlap differ in their parent or tag.
void assemble(Call& call) {
  if (!call.run_and_end()) return;
  const Handle made = call.pointee(Role::OBJECT);
  if (made == library.no_communicator) return;
  uint64_t origin = mixed(0, uint32_t(call.integer(Role::TAG)));
  if (call.has(Role::COMM)) origin = mixed(origin, communicators().of(call.handle(Role::COMM)).key);
  if (const char* text = call.pointer<char>(Role::NAME)) origin = mixed(origin, text);
  const char* name = call.function.signature.name;
  add_collective(call, creation_on(communicators().add_assembled(made, name, origin)));
}

void free_communicator(Call& call) {
  const Handle handle = call.pointee(Role::OBJECT);
  const auto freed = communicators().known().share(handle);
  if (call.run_and_end()) communicators().known().remove(handle, freed);
}

void name_communicator(Call& call) {
  if (!call.run_and_end()) return;
  communicators().of(call.handle(Role::COMM)).define(call.pointer<char>(Role::NAME));
}

}  // namespace longpole::recorder::mpi

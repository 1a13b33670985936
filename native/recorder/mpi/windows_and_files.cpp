// One-sided and file calls are spans with their bytes, whose arguments say whom they reach.

#include "mpi/communicators.hpp"
#include "mpi/handlers.hpp"

namespace longpole::recorder::mpi {
namespace {

using Windows = Registry<const Members>;
// By a file's handle, which is a pointer in every library, its calls' arguments.
using Files = Registry<const std::string>;

Word file_in(const Call& call) {
  return call.word(Role::OBJECT) ? *call.pointer<Word>(Role::OBJECT) : 0;
}

}  // namespace

void create_window(Call& call) {
  if (!call.run_and_end()) return;
  const Communicator& among = communicators().of(call.handle(Role::COMM));
  lasting<Windows>().add(call.pointee(Role::OBJECT), among.members);
  add_collective(call,
                 {.collective = call.function.signature.collective, .communicator = among.id});
}

void free_window(Call& call) {
  const Handle handle = call.pointee(Role::OBJECT);
  const auto freed = lasting<Windows>().share(handle);
  if (call.run_and_end()) lasting<Windows>().remove(handle, freed);
}

// The target's count and type hold for every operation, also one that ignores the origin's.
[[gnu::flatten]] void access_window(Call& call) {
  const int target = call.integer(Role::TARGET);
  if (!call.run() || target == library.no_process) return call.end();
  const Members* members = lasting<Windows>().find(call.handle(Role::WIN));
  const bool is_known = members && size_t(target) < members->peers.size();
  const int64_t count = call.has(Role::COUNT) ? call.count(Role::COUNT) : call.has(Role::TYPE);
  call.end_access(is_known ? members->peers[target] : kUnknown,
                  library.bytes(count, call.handle(Role::TYPE)));
}

void open_file(Call& call) {
  call.run();
  const auto args = std::make_shared<std::string>(R"({"file":)");
  append_json_string(*args, call.word(Role::NAME) ? call.pointer<char>(Role::NAME) : "");
  *args += '}';
  call.end_with(0, *args);
  if (call.result != 0 || !call.has(Role::OBJECT)) return;
  lasting<Files>().add(file_in(call), args);
  add_collective(call, {.collective = CollectiveKind::CREATE_HANDLE,
                        .communicator = communicators().of(call.handle(Role::COMM)).id});
}

void close_file(Call& call) {
  const Word handle = file_in(call);
  const auto args = lasting<Files>().share(handle);
  if (call.run()) lasting<Files>().remove(handle, args);
  call.end_with(0, args ? *args : "");
}

// A call that has no status gives the bytes that it asked for.
void access_file(Call& call) {
  int64_t bytes = 0;
  if (call.has(Role::STATUS)) {
    Scratch room;
    const void* status = call.run_with_statuses(Role::STATUS, 1, room);
    const bool has_data = call.result == 0 && call.count(Role::COUNT) > 0;
    if (has_data) bytes = library.bytes(library.status_at(status, 0));
  } else if (call.run()) {
    bytes = library.bytes(call.count(Role::COUNT), call.handle(Role::TYPE));
  }
  const std::string* args = lasting<Files>().find(call.word(Role::FILE));
  call.end_with(bytes, args ? std::string_view(*args) : "");
}

}  // namespace longpole::recorder::mpi

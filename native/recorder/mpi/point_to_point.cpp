// Sends, receives and probes. Arguments are looked into only once the library has accepted them.

#include "mpi/handlers.hpp"
#include "mpi/requests.hpp"

namespace longpole::recorder::mpi {
namespace {

// It has no communicator if nothing is sent.
Message outgoing(const Call& call) {
  const int rank = call.integer(Role::DEST);
  if (!call.has(Role::DEST) || rank == library.no_process) return {};
  const Communicator& among = communicators().of(call.handle(Role::COMM));
  const int64_t parts = call.has(Role::PARTITIONS) ? call.integer(Role::PARTITIONS) : 1;
  return {.communicator = among.id,
          .peer = among.world_rank(rank),
          .tag = call.integer(Role::TAG),
          .bytes = library.bytes(parts * call.count(Role::COUNT), call.handle(Role::TYPE))};
}

void add_send(Call& call) {
  if (const Message sent = outgoing(call); sent.communicator != kUnknown) call.add(sent);
}

// Between a matching probe and its receive.
struct Matched : Requests {};

}  // namespace

[[gnu::flatten]] void send(Call& call) {
  if (call.run_and_end()) add_send(call);
}

// It may send too.
[[gnu::flatten]] void receive(Call& call) {
  Scratch room;
  const void* status = call.run_with_statuses(Role::STATUS, 1, room);
  call.end();
  if (!library.has_received(call.result)) return;
  add_send(call);
  if (const Envelope awaited{call}) {
    call.add(awaited.opened(Step::RECEIVE, library.status_at(status, 0)));
  }
}

[[gnu::flatten]] void post(Call& call) {
  if (!call.run_and_end()) return;
  requests().add(call, {outgoing(call), call.has(Role::SOURCE) ? Envelope(call) : Envelope()});
}

void match(Call& call) {
  Scratch room;
  const void* status = call.run_with_statuses(Role::STATUS, 1, room);
  if (call.result != 0) return call.end();
  if (call.has(Role::FLAG) && !*call.pointer<int>(Role::FLAG)) return call.end_poll();
  call.end();
  Request matched{.awaited = Envelope(call)};
  if (!matched.awaited) return;
  const Message message = matched.awaited.opened(Step::RECEIVE, library.status_at(status, 0));
  matched.awaited.peer = message.peer, matched.awaited.tag = message.tag;
  matched.awaited.any_source_of = nullptr;
  lasting<Matched>().keep(call.pointer(Role::MESSAGE), std::move(matched));
}

void receive_matched(Call& call) {
  Request matched;
  lasting<Matched>().remove(lasting<Matched>().reference(call.pointer(Role::MESSAGE)), matched);
  if (call.has(Role::REQUEST)) {
    if (call.run_and_end()) requests().add(call, std::move(matched));
    return;
  }
  Scratch room;
  const void* status = call.run_with_statuses(Role::STATUS, 1, room);
  call.end();
  if (matched.awaited && library.has_received(call.result)) {
    call.add(matched.awaited.opened(Step::RECEIVE, library.status_at(status, 0)));
  }
}

}  // namespace longpole::recorder::mpi

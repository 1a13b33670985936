// The functions behind longpole_client.h.

#include "clients/functions.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>

#include "clients/discovery.hpp"
#include "clients/helper_threads.hpp"
#include "clients/open_calls.hpp"
#include "clients/roster.hpp"

extern "C" void* __dso_handle;

namespace longpole::recorder::clients {
namespace {

constexpr Time kMostWaitAtExit = 5 * kSecond;

Member& unwrap(longpole_member* member) { return *reinterpret_cast<Member*>(member); }

longpole_member* refuse(const longpole_client& client, const std::string& cause) {
  const std::string name = client.name ? std::string("the client ") + client.name : "a client";
  report("source_unavailable", name + " is left out: " + cause + ". The rest is recorded");
  return nullptr;
}

// If this thread is inside the recorder or a client, it may hold a lock that finishing needs.
void leave_at_exit(void* member) {
  if (is_inside_recorder()) return;
  roster.leave(*static_cast<Member*>(member), boot_time() + kMostWaitAtExit);
}

longpole_member* join(const longpole_client* given) {
  const Unseen unseen;
  longpole_client client{};
  if (!given || given->size < offsetof(longpole_client, choose)) {
    return refuse(client, "its `size` is not set");
  }
  memcpy(&client, given, std::min(given->size, sizeof client));
  if (is_in_callback()) return refuse(client, "it tried to join within a callback");
  if (client.buffer_records > Member::kMostRecords) {
    return refuse(client,
                  "its buffer is over " + std::to_string(Member::kMostRecords) + " records");
  }
  [](auto... functions) { (keep_loaded(reinterpret_cast<const void*>(functions)), ...); }(
      client.choose, client.on_enter, client.on_exit, client.on_records, client.on_notice,
      client.on_finish);
  Member* const member = roster.join(client);
  if (!member) return refuse(client, std::to_string(Roster::kMostMembers) + " have joined");
  // Being later, this runs before the destructors of what the client has made so far.
  abi::__cxa_atexit(leave_at_exit, member, &__dso_handle);
  return reinterpret_cast<longpole_member*>(member);
}

int leave(longpole_member* member) {
  if (is_in_callback()) return -1;
  if (member) roster.leave(unwrap(member), kNever);
  return 0;
}

}  // namespace

void restart_after_fork() {
  roster.restart_after_fork();
  restart_discovery_after_fork();
  forget_open_calls_after_fork();
}

constexpr longpole_client_functions kClientFunctions = {
    .size = sizeof(longpole_client_functions),
    .join = join,
    .leave = leave,
    .flush = [](longpole_member* member) { member ? unwrap(member).flush() : void(); },
    .push_external = [](longpole_member* member,
                        uint64_t id) { member ? push_external(unwrap(member), id) : void(); },
    .pop_external =
        [](longpole_member* member) { return member ? pop_external(unwrap(member)) : 0; },
    .declare_helper_thread = declare_helper_thread};

LONGPOLE_EXPORT const longpole_client_functions* longpole_client_functions_1() {
  return settings().output.empty() ? nullptr : &kClientFunctions;
}

}  // namespace longpole::recorder::clients

#pragma once

// One call of an MPI function, whose arguments are known by their roles.

#include <array>
#include <memory>
#include <utility>

#include "clients/clients.hpp"
#include "core/messages.hpp"
#include "mpi/library.hpp"

namespace longpole::recorder::mpi {

constexpr size_t kMostArguments = 13;

// clang-format off
enum class Role : uint8_t {
  BUFFER, COUNT, COUNTS, TYPE, TYPES, RECVBUF, RECVCOUNT, RECVCOUNTS, RECVTYPE, RECVTYPES,
  PARTITIONS, DEST, SOURCE, TAG, RECVTAG, ROOT, TARGET, COMM, WIN, FILE, NAME, OBJECT,
  MESSAGE, REQUEST, STATUS, STATUSES, FLAG, INDEX, OUTCOUNT, INDICES
};
// As functions.cpp spells them.
constexpr std::string_view kRoleNames[] = {
  "buffer", "count", "counts", "type", "types", "recvbuf", "recvcount", "recvcounts", "recvtype", "recvtypes",
  "partitions", "dest", "source", "tag", "recvtag", "root", "target", "comm", "win", "file", "name", "object",
  "message", "request", "status", "statuses", "flag", "index", "outcount", "indices"};
// clang-format on
static_assert(std::size(kRoleNames) == static_cast<size_t>(Role::INDICES) + 1);

enum Trait : uint8_t { LARGE = 1, PERSISTENT = 2, AMONG_NEIGHBOURS = 4 };

class Call;
// Makes the call, and records it.
using Handler = void (*)(Call&);

struct Signature {
  const char* name;
  Handler handler;
  const char* arguments;  // with spaces between; those that have no role are only counted
  uint8_t traits = 0;
  CollectiveKind collective = CollectiveKind::NONE;
};

struct Function {
  explicit Function(const Signature& signature);
  Name span_name() {
    const Name known = name.load(std::memory_order_acquire);
    return known ? known : first_span_name();
  }
  Name first_span_name();

  const Signature signature;
  Routine real;
  std::array<uint8_t, std::size(kRoleNames)> places;  // kMostArguments for those that it lacks
  uint8_t arity = 0;
  bool is_kept, keeps_each_poll;
  std::atomic<Name> name = nullptr;
  clients::Offer offer;
};

// Room for the duration of a call, which is on the stack if it is small.
class Scratch {
 public:
  void* take(size_t bytes) {
    if (bytes <= sizeof near_) return near_;
    far_.reset(new Word[bytes / sizeof(Word) + 1]);
    return far_.get();
  }

 private:
  Word near_[64];
  std::unique_ptr<Word[]> far_;
};

class Call {
 public:
  template <class... Words>
  explicit Call(Function& function, Words... words) : function(function), words_{words...} {}
  // Gives what the function gave.
  int carry_out(const void* caller);

  bool has(Role role) const { return place(role) != kMostArguments; }
  bool is(Trait trait) const { return function.signature.traits & trait; }
  // Each of these is 0 for a role that the function lacks.
  Word word(Role role) const { return words_[place(role)]; }
  int integer(Role role) const { return static_cast<int>(word(role)); }
  int64_t count(Role role) const { return is(LARGE) ? int64_t(word(role)) : integer(role); }
  Handle handle(Role role) const { return library.handle(word(role)); }
  template <class Type = void>
  Type* pointer(Role role) const {
    return reinterpret_cast<Type*>(word(role));
  }
  // What a pointer to a handle points to.
  Handle pointee(Role role) const { return word(role) ? library.handle_at(pointer(role)) : 0; }

  // Begins the span and calls the library. Gives whether that succeeded.
  bool run() {
    is_open_ = function.is_kept && !is_inside_recorder();
    if (is_open_) begin(Kind::MPI, function.span_name(), this);
    result = invoke();
    return result == 0;
  }
  // The same, with room for the statuses if the program ignores them. Gives where they are.
  const void* run_with_statuses(Role role, size_t count, Scratch& room) {
    Word& argument = words_[place(role)];
    const Word given = argument;
    if (given == library.status_ignore) argument = Word(room.take(count * library.status_bytes));
    run();
    return reinterpret_cast<const void*>(std::exchange(argument, given));
  }
  // Between `run` and `end`.
  void describe(std::string_view args) const {
    if (is_open_) recorder::describe(args, this);
  }
  void end(int64_t bytes = 0) {
    bytes_ = bytes;
    if (is_open_) start_ = end_call(this, bytes);
  }
  // For a call that found nothing.
  void end_poll() {
    if (is_open_) function.keeps_each_poll ? end() : recorder::end_poll(this);
  }
  bool run_and_end() { return run(), end(), result == 0; }
  // After `end`.
  void add(const Message& message) {
    bytes_ += message.bytes;
    if (start_) add_message(start_, message);
  }

  Function& function;
  int result = 0;

 private:
  uint8_t place(Role role) const { return function.places[static_cast<size_t>(role)]; }
  int invoke() const {
    const Word* w = words_;
    if (function.arity <= 6) return function.real(w[0], w[1], w[2], w[3], w[4], w[5]);
    return function.real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                         w[12]);
  }

  Word words_[kMostArguments + 1];
  Time start_ = 0;
  int64_t bytes_ = 0;
  bool is_open_ = false;
};

// Calls from the library's own code are not the program's.
void set_library_code(std::span<const char> code);

}  // namespace longpole::recorder::mpi

// The calls that start, wait for, test, cancel and free requests.

#include <algorithm>

#include "mpi/handlers.hpp"
#include "mpi/requests.hpp"

namespace longpole::recorder::mpi {
namespace {

void add_ending(Call& call, const Request& request, const Status& status) {
  if (request.is_collective()) {
    Message ended = request.sent;
    ended.step = Step::COLLECTIVE_COMPLETE;
    return call.add(ended);
  }
  const bool was_cancelled = request.is_cancelled && library.was_cancelled(status);
  if (request.sends()) {
    call.add({.step = was_cancelled ? Step::CANCELLED : Step::ISEND_COMPLETE,
              .request = request.sent.request});
  }
  if (!request.awaited) return;
  Message received =
      was_cancelled ? Message{Step::CANCELLED} : request.awaited.opened(Step::IRECV, status);
  received.request = request.receive_id();
  call.add(received);
}

// A call's requests as they were before it, since it clears those that it completes.
class RequestList {
 public:
  explicit RequestList(const Call& call)
      : variables_(call.pointer<char>(Role::REQUEST)),
        size_(!variables_             ? 0
              : call.has(Role::COUNT) ? std::max(call.integer(Role::COUNT), 0)
                                      : 1),
        before_(room_.take(size_ * library.handle_bytes)),
        newest_(requests().newest()) {
    const auto copy = [&]<class Type>(Type* to) {
      for (size_t index = 0; index < size_; ++index)
        to[index] = library.handle_at(variables_, index);
    };
    library.handle_bytes == sizeof(Handle) ? copy(static_cast<Handle*>(before_))
                                           : copy(static_cast<uint32_t*>(before_));
  }

  size_t size() const { return size_; }
  Requests::Reference operator[](size_t index) const {
    return {variables_ + index * library.handle_bytes, library.handle_at(before_, index), newest_};
  }
  bool was_freed(size_t index) const {
    return library.handle_at(before_, index) != library.handle_at(variables_, index);
  }

 private:
  Scratch room_;
  const char* variables_;
  size_t size_;
  void* before_;
  int64_t newest_;
};

// Which of its requests a call has completed, in the order of its statuses.
struct Completed {
  size_t count = 0;
  const int* indices = nullptr;  // null for all
};

Completed completed_by(const Call& call, size_t requests) {
  if (call.has(Role::FLAG) && !*call.pointer<int>(Role::FLAG)) return {};
  if (const int* index = call.pointer<int>(Role::INDEX)) return {size_t(*index) < requests, index};
  if (const int* count = call.pointer<int>(Role::OUTCOUNT)) {
    return {size_t(std::max(*count, 0)), call.pointer<int>(Role::INDICES)};
  }
  return {requests};
}

}  // namespace

void start(Call& call) {
  const RequestList list(call);
  if (!call.run_and_end()) return;
  for (size_t index = 0; index < list.size(); ++index) {
    // Open MPI may replace a persistent request that is still in its hands.
    if (Request moved; list.was_freed(index) && requests().remove(list[index], moved)) {
      requests().keep(list[index].variable, std::move(moved));
    }
    requests().start(call, requests().reference(list[index].variable));
  }
}

[[gnu::flatten]] void complete(Call& call) {
  const RequestList list(call);
  const bool has_many = call.has(Role::STATUSES);
  Scratch room;
  const void* statuses = has_many ? call.run_with_statuses(Role::STATUSES, list.size(), room)
                                  : call.run_with_statuses(Role::STATUS, 1, room);
  const bool has_errors =
      call.result != 0 && has_many && library.class_of(call.result) == library.error_in_status;
  Request request;
  if (!has_errors && !library.has_received(call.result)) {
    for (size_t index = 0; index < list.size(); ++index) {
      if (list.was_freed(index)) requests().remove(list[index], request);
    }
    return call.end();
  }
  const Completed completed = completed_by(call, list.size());
  if (completed.count == 0) return call.end_poll();
  call.end();
  for (size_t place = 0; place < completed.count; ++place) {
    const size_t index = completed.indices ? completed.indices[place] : place;
    const Status& status = library.status_at(statuses, place);
    if (has_errors && !library.has_received(library.error(status))) {
      if (list.was_freed(index)) requests().remove(list[index], request);
    } else if (requests().finish(list[index], request)) {
      add_ending(call, request, status);
    }
  }
}

// Another thread may be waiting for it.
void cancel(Call& call) {
  requests().cancel(requests().reference(call.pointer(Role::REQUEST)));
  call.run_and_end();
}

// A send is taken to end here, since nobody will learn when it does.
void free_request(Call& call) {
  const Requests::Reference reference = requests().reference(call.pointer(Role::REQUEST));
  Request request;
  if (!call.run_and_end() || !requests().remove(reference, request)) return;
  if (request.is_active && request.sends() && !request.is_collective()) {
    call.add({.step = Step::ISEND_COMPLETE, .request = request.sent.request});
  }
}

}  // namespace longpole::recorder::mpi

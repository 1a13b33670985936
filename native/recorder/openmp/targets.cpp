// Target regions and their operations. A GPU source's calls nest in these spans, which so name its
// kernels' launches. Where the device's own records are ours, the operations are those calls.

#include "openmp/callbacks.hpp"
#include "openmp/devices.hpp"

namespace longpole::recorder::openmp {
namespace {

// What this thread has sent to a traced device and not yet waited for.
struct Outstanding {
  int device;
  Time since;  // the end of the last operation; 0 if there is none
};
LONGPOLE_THREAD_LOCAL Outstanding outstanding{};

Construct construct_of_target(int target) {
  switch (abi::Target(target & ~abi::kNowaitTarget)) {
    case abi::Target::ENTER_DATA:
      return Construct::ENTER_DATA;
    case abi::Target::EXIT_DATA:
      return Construct::EXIT_DATA;
    case abi::Target::UPDATE:
      return Construct::UPDATE;
    default:
      return Construct::TARGET;
  }
}

// A runtime waits for the device between its last transfer and what it does next, with no callback.
void note_wait(Thread& thread) {
  const auto [device, since] = std::exchange(outstanding, {});
  if (since == 0 || !is_kept()) return;
  state({.stream = stream_of(device, thread.serial)}, since);
  add_span(Kind::API, thread.top().place->name(Construct::TARGET_WAIT), since, now());
}

void operate(Construct construct, int endpoint, int device, uint64_t* id, int64_t bytes,
             const void* code) {
  Thread& thread = Thread::current();
  const bool is_work = construct != Construct::ALLOC && construct != Construct::DELETE;
  const bool is_in_target = thread.top().is_offloaded;
  if (endpoint & abi::kBegin) {
    if (construct == Construct::DELETE) note_wait(thread);
    Place& place = thread.place_for(code);
    if (is_work && id && is_traced(device)) {
      *id = expect_work(thread.serial, place);
      thread.open(construct, place, Kind::API, *id);
    } else {
      thread.open(construct, place);
    }
  }
  const Frame* frame = endpoint & abi::kEnd ? thread.unwind_to(construct) : nullptr;
  if (!frame) return;
  const bool has_sent = frame->correlation != 0;
  thread.pop(bytes);
  if (has_sent && is_in_target) outstanding.device = device;
  if ((has_sent && is_in_target) || outstanding.since) outstanding.since = now() + 1;
}

}  // namespace

void on_target(int target, int endpoint, int device, Data*, Data*, Data*, const void* code) {
  Thread& thread = Thread::current();
  const Construct construct = construct_of_target(target);
  if (endpoint & abi::kBegin) {
    Frame& frame = thread.open(construct, thread.place_for(code));
    frame.is_offloaded = true, frame.index = device;
  }
  if (!(endpoint & abi::kEnd) || !thread.unwind_to(construct)) return;
  note_wait(thread);
  thread.pop();
}

void on_data_op(int endpoint, Data*, Data*, uint64_t* id, int operation, void*, int source, void*,
                int destination, size_t bytes, const void* code) {
  switch (abi::DataOp(operation & ~abi::kAsyncDataOp)) {
    case abi::DataOp::ALLOC:
      return operate(Construct::ALLOC, endpoint, destination, id, bytes, code);
    case abi::DataOp::TO_DEVICE:
      return operate(Construct::COPY_TO_DEVICE, endpoint, destination, id, bytes, code);
    case abi::DataOp::FROM_DEVICE:
      return operate(Construct::COPY_FROM_DEVICE, endpoint, source, id, bytes, code);
    case abi::DataOp::DELETE:
      return operate(Construct::DELETE, endpoint, source, id, bytes, code);
  }
}

void on_submit(int endpoint, Data*, uint64_t* id, unsigned) {
  const std::deque<Frame>& frames = Thread::current().frames();
  const auto target = std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) {
    return frame.construct == Construct::TARGET;
  });
  operate(Construct::SUBMIT, endpoint, target == frames.rend() ? -1 : int(target->index), id, 0,
          nullptr);
}

}  // namespace longpole::recorder::openmp

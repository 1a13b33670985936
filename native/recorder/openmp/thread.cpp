#include "openmp/thread.hpp"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "openmp/callbacks.hpp"
#include "openmp/tasks.hpp"

namespace longpole::recorder::openmp {
namespace {

// Events below this take the short form. They come round long after they were last awaited.
constexpr Event kMostEvents = 1 << 30, kEventsAtOnce = 1 << 10;
constinit std::atomic<Event> events_taken = 0;
constinit std::atomic<uint32_t> threads_seen = 0;

bool has_spans() {
  static constinit std::atomic<int> answer = -1;
  if (answer.load(std::memory_order_relaxed) < 0) answer = settings().has_kind("api");
  return answer.load(std::memory_order_relaxed);
}

}  // namespace

LONGPOLE_THREAD_LOCAL Thread* Thread::current_ = nullptr;

Thread::Thread() : serial(++threads_seen) {
  frames_.push_back({.place = &Place::at(nullptr), .event = new_events(1)});
}

Thread& Thread::attach() {
  const Unseen unseen;
  return *(current_ = new Thread);
}

void Thread::detach() {
  if (!current_) return;
  while (current_->frames_.size() > 1) current_->pop();
  if (Team* initial = current_->top().team) initial->release();
  delete std::exchange(current_, nullptr);
}

Frame& Thread::task_frame() {
  return *std::find_if(frames_.rbegin(), frames_.rend(), [](Frame& f) { return f.is_task(); });
}

Frame& Thread::implicit_frame() {
  return *std::ranges::find(frames_.rbegin(), frames_.rend(), Construct::IMPLICIT_TASK,
                            &Frame::construct);
}

Event Thread::taskgroup() const {
  for (const Frame& frame : frames_ | std::views::reverse) {
    if (frame.construct == Construct::TASKGROUP) return frame.event;
    if (frame.is_task()) return frame.task ? frame.task->group : 0;
  }
  return 0;
}

Place& Thread::place_for(const void* return_address) {
  if (top().is_offloaded) return *top().place;
  Place& place = Place::at(return_address);
  return place.is_the_programs() ? place : *top().place;
}

Frame& Thread::push(Construct construct, Place& place) {
  // Some runtimes report a lock's failed test as the start of a wait.
  if (wanted.id) give_up_lock(*this);
  has_worked = true;
  frames_.push_back({.construct = construct, .place = &place, .is_offloaded = top().is_offloaded});
  return top();
}

Frame& Thread::open(Construct construct, Place& place, Kind kind, int64_t correlation) {
  Frame& frame = push(construct, place);
  frame.has_span = true, frame.correlation = correlation;
  begin_span(construct, place, &frame, kind, correlation);
  return frame;
}

void Thread::end_span(Frame& frame, int64_t bytes) {
  if (std::exchange(frame.has_span, false)) openmp::end_span(frame.construct, &frame, bytes);
}

void Thread::pop(int64_t bytes) {
  if (frames_.size() == 1) return;
  if (wanted.id) give_up_lock(*this);
  Frame& frame = top();
  end_span(frame, bytes);
  if (frame.team) frame.team->release();
  if (frame.task) frame.task->release();
  if (frame.awaited_as) frame.awaited_as->release();
  frames_.pop_back();
}

Frame* Thread::unwind_to(Construct construct) {
  size_t index = frames_.size() - 1;
  for (; index > 0 && frames_[index].construct != construct; --index) {
    if (frames_[index].is_task() && construct != Construct::IMPLICIT_TASK) return nullptr;
  }
  if (index == 0) return nullptr;
  while (frames_.size() > index + 1) pop();
  return &top();
}

void Thread::end_idleness(Frame& barrier, Time end) {
  const Time start = std::exchange(barrier.idle_since, 0);
  if (start == 0 || end <= start) return;
  const Name name = barrier.place->name(barrier.construct);
  if (is_kept()) add_span(Kind::OPENMP, name, start, end);
  if (clients::Offer& offer = offer_of(barrier.construct); offer.is_wanted()) {
    clients::add_record(offer,
                        {.subject = name->text, .start = start, .end = end, .thread = gettid()});
  }
}

Event Thread::new_events(int count) {
  if (next_event_ + count > last_event_) {
    next_event_ = 1 + events_taken.fetch_add(kEventsAtOnce) % kMostEvents;
    last_event_ = next_event_ + kEventsAtOnce;
  }
  return std::exchange(next_event_, next_event_ + count);
}

bool is_kept() { return has_spans() && is_recording(); }

bool begin_span(Construct construct, Place& place, Owner owner, Kind kind, int64_t correlation) {
  const Name name = place.name(construct);
  clients::enter(offer_of(construct), {correlation, &place.address(), name->text, owner});
  return has_spans() && begin(kind, name, owner, correlation);
}

void end_span(Construct construct, Owner owner, int64_t bytes) {
  end(owner, bytes);
  clients::leave(offer_of(construct), {.owner = owner, .bytes = bytes});
}

}  // namespace longpole::recorder::openmp

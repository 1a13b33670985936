#include "link/handoffs.hpp"

#include <algorithm>

namespace longpole {
namespace {

// Threads are in order of standing, so the first ones matter most.
constexpr size_t kMostThreads = 256;

Time length(const Thread::Rest& rest) { return rest.end - rest.start; }

}  // namespace

Time Handoffs::next_point(const Thread& thread) const {
  const Time start = lookahead_.next_start(thread.track);
  return thread.open.empty() ? start : std::min(start, thread.open.back().span.end());
}

void Handoffs::add(Thread& thread, const Thread& waker, Time time, std::vector<Edge>& edges) {
  const bool implied = (thread.serves || waker.serves) && thread.first != time;
  edges.push_back({.gap = time - waker.last,
                   .slot = waker.track,
                   .kind = EdgeKind::WAKE_UP,
                   .evidence = implied ? Evidence::IMPLIED : Evidence::INFERRED});
  thread.waker = &waker;
  thread.woken = time;
}

// A thread starts on behalf of the main thread, or else of the one that was last active.
void Handoffs::start(Thread& thread, Time time, std::vector<Edge>& edges) {
  thread.first = time;
  thread.rests.push_back({kLongAgo, time});
  const Thread* parent = nullptr;
  for (const Thread& other : std::span(threads_).first(std::min(threads_.size(), kMostThreads))) {
    if (&other == &thread || other.first == kNever || other.standing == Standing::BYSTANDER)
      continue;
    const auto claim = [](const Thread& t) {
      return std::tuple(t.calls_open == 0, t.standing, t.last);
    };
    if (!parent || claim(other) > claim(*parent)) parent = &other;
  }
  if (!parent) return;
  add(thread, *parent, time, edges);
  if (thread.serves) thread.root = parent->context();
}

bool Handoffs::took_a_turn(const Thread& other, const Thread& thread, Time time) const {
  if (other.last <= thread.last || other.calls_open > 0) return false;
  const Time next = next_point(other);
  if (next - other.last < kShortestRest || next <= time) return false;
  const bool was_woken_here = other.waker == &thread && other.woken >= thread.last;
  if (thread.serves) return was_woken_here || other.standing == Standing::MAIN;
  if (other.serves) return was_woken_here;
  const Time silence = time - thread.last;
  // A worker that has just been joined is woken again by the thread that joined it.
  if (was_woken_here && thread.first > other.first && thread.open.empty()) return true;

  const auto before =
      std::ranges::find_if(other.rests, [&](auto& r) { return r.end >= thread.last; });
  if (before == other.rests.end() || before->start > thread.last) return false;
  const Time longest_pause = before + 1 == other.rests.end() ? 0 : length(before[1]);
  const Time turn = other.last - (was_woken_here ? thread.last : before->end);
  const bool rests_around_it =
      longest_pause <= std::min(length(*before), next - other.last) / 2 || was_woken_here;
  return rests_around_it && turn >= silence / 2;
}

void Handoffs::wake(Thread& thread, Time time, std::vector<Edge>& edges) {
  if (thread.standing == Standing::BYSTANDER) return;
  if (thread.first == kNever) return start(thread, time, edges);
  if (time - thread.last < kShortestRest || thread.calls_open > 0) return;

  const auto others = std::span(threads_).first(std::min(threads_.size(), kMostThreads));
  const Thread* last = nullptr;
  for (const Thread& other : others) {
    if (&other == &thread || other.standing == Standing::BYSTANDER) continue;
    if (took_a_turn(other, thread, time) && (!last || other.last > last->last)) last = &other;
  }
  if (last) {
    // Workers that finished sooner were joined too.
    for (const Thread& other : others) {
      const bool joined = &other != last && other.waker == &thread && other.woken >= thread.last &&
                          other.open.empty() && other.last < last->last && next_point(other) > time;
      if (joined && thread.first < other.first) add(thread, other, time, edges);
    }
    add(thread, *last, time, edges);
    if (thread.serves && thread.open.empty()) thread.root = last->context();
  }
  const Thread::Rest rest{thread.last, time};
  // The rest before a thread's first point is longer than any other, and stays.
  while (length(thread.rests.back()) <= length(rest)) thread.rests.pop_back();
  thread.rests.push_back(rest);
}

}  // namespace longpole

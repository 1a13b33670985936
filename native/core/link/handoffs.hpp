#pragma once

#include <vector>

#include "link/cpu_states.hpp"
#include "link/lookahead.hpp"
#include "link/streams.hpp"

namespace longpole {

struct OpenSpan {
  OpenSpan(const HostRow& row, int32_t context, bool found_queue_full, int64_t order)
      : span(row.span),
        context(context),
        role(row.role),
        found_queue_full(found_queue_full),
        order(order),
        release(row.release()) {}

  SpanRow span;
  int32_t context = kUntraced;
  Role role = Role::NONE;
  bool found_queue_full = false;
  bool is_simple = false;
  int64_t order = 0;           // of its end, among the points that are due
  CallRef call;                // until it has handed over its work
  WorkRef work;                // likewise, of a simple launch
  int64_t release = kUnknown;  // the flow that ends it
};

struct OpenRankWait {
  Awaited awaited;
  Time until = kNever;            // when the last source of its call came, if the call had to wait
  std::shared_ptr<Anchor> start;  // of that call, where points lie inside the wait
};

struct Thread {
  int32_t track = 0;
  Standing standing = Standing::BYSTANDER;
  Time first = kNever;
  Time last = kLongAgo;
  int64_t last_span = kUnknown;
  std::vector<OpenSpan> open;
  int32_t root = kUntraced;  // the context of the thread that it works for
  Time root_until = kNever;
  Caller caller;
  Dependencies waits;  // of its outermost open call
  std::vector<OpenRankWait> rank_waits;
  size_t calls_open = 0;
  Time polls_until = kLongAgo;

  // A rest is a long silence outside runtime calls. Each here is longer than all after it.
  struct Rest {
    Time start, end;
  };
  std::vector<Rest> rests;
  Rest silence = {kLongAgo, kLongAgo};  // its last long one, in a call or not
  const Thread* joiner = nullptr;       // who waited for it to finish, and will start it again
  const Thread* waker = nullptr;
  Time woken = kLongAgo;
  bool is_working = false;     // it has just started a span whose name says nothing of waiting
  Time asks_until = kLongAgo;  // it is releasing a thread, and will then wait until this time
  bool never_woke = false;
  bool serves = false;  // its work is known to be asked for by a thread that then blocks

  // What it has awaited since its last point.
  std::vector<std::pair<std::shared_ptr<Anchor>, EdgeKind>> awaited;
  size_t constructs_open = 0;  // of OpenMP
  bool has_met = false;
  bool is_pooled = false;  // an OpenMP runtime gives it all its work

  bool states_its_waits() const { return is_pooled || (has_met && constructs_open > 0); }
  CpuStates cpu;
  // Its last point, whether or not the rules have seen it.
  Time latest() const { return std::max(last, cpu.last_point); }
  int32_t context() const { return open.empty() ? root : open.back().context; }
};

// Traces do not show one thread waiting for another, but they show threads taking turns: one
// falls silent, another runs, and the first goes on just as the other stops, or just as
// the other comes out of a long wait of its own.
class Handoffs {
 public:
  static constexpr Time kLongSilence = 500 * kMicrosecond;

  Handoffs(std::vector<Thread>& threads, Lookahead& lookahead, bool is_recording)
      : threads_(threads), lookahead_(lookahead), is_recording_(is_recording) {}

  // Adds the edges that end a thread's silence at `time`, where a delegated span may start.
  void wake(Thread& thread, Time time, bool is_delegated, std::vector<Edge>& edges) {
    const bool has_rested = time - thread.last >= kShortestRest && thread.calls_open == 0;
    if (has_rested || thread.first == kNever) end_rest(thread, time, is_delegated, edges);
  }

  Time next_point(const Thread& thread) const;

 private:
  std::span<Thread> foremost() const;
  [[gnu::noinline]] void end_rest(Thread& thread, Time time, bool is_delegated,
                                  std::vector<Edge>& edges);
  void start(Thread& thread, Time time, std::vector<Edge>& edges);
  bool took_a_turn(const Thread& other, const Thread& thread, Time time) const;
  static bool signalled(const Thread& other, const Thread& thread, Time time);
  const Thread* find_waker(const Thread& thread, Time time, bool is_delegated) const;
  static void add(Thread& thread, const Thread& waker, Time time, std::vector<Edge>& edges);

  std::vector<Thread>& threads_;
  Lookahead& lookahead_;
  bool is_recording_;
};

}  // namespace longpole

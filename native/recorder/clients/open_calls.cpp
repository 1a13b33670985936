// Tells clients of calls and of finished work, and keeps what they need from a call's start.

#include "clients/open_calls.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "clients/markers.hpp"
#include "clients/roster.hpp"

namespace longpole::recorder::clients {
namespace {

constexpr size_t kMostOpenCalls = 1 << 18, kMostFreeRanges = 1 << 20;

// One client's view of one call. Those of a call lie together.
struct OpenCall {
  const Offer* offer;
  Member* member;
  Call call;
  uint64_t external, slot;
  Time start;
  bool has_callbacks, has_record, is_first;
};
using OpenCalls = std::vector<OpenCall>;

struct ExternalStack {
  Member* member;
  std::vector<uint64_t> ids;
};

struct ThreadCalls {
  OpenCalls open;
  uint64_t too_deep = 0;
  std::vector<ExternalStack> externals;
};
LONGPOLE_THREAD_LOCAL ThreadCalls* thread_calls = nullptr;
LONGPOLE_THREAD_LOCAL pid_t cached_tid = 0;

struct OpenFreeRanges {
  std::mutex mutex;
  std::unordered_map<uint64_t, OpenCalls> by_id;
};
constinit std::atomic<OpenFreeRanges*> open_free_ranges = nullptr;

ThreadCalls& calls_of_this_thread() {
  if (thread_calls) return *thread_calls;
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = 0;
  pthread_once(&once, [] {
    pthread_key_create(&key, [](void*) {
      const Unseen unseen;
      delete std::exchange(thread_calls, nullptr);
    });
  });
  pthread_setspecific(key, thread_calls = new ThreadCalls);
  return *thread_calls;
}

std::vector<uint64_t>* external_stack_of(const Member& member) {
  if (!thread_calls) return nullptr;
  const auto found = std::ranges::find(thread_calls->externals, &member, &ExternalStack::member);
  return found == thread_calls->externals.end() ? nullptr : &found->ids;
}

void carry_externals_to(uint64_t correlation) {
  for (const auto& [member, ids] : thread_calls->externals) {
    if (ids.empty() || !member->client.on_records) continue;
    if (const Member::Visit visit{*member}) member->note_external(correlation, ids.back());
  }
}

void call_back(void (*callback)(const longpole_call*, void*), OpenCall& open, const void* result) {
  if (!callback || !open.has_callbacks) return;
  const longpole_call call{.size = sizeof call,
                           .operation = &open.offer->operation(),
                           .subject = open.call.subject,
                           .correlation = uint64_t(open.call.correlation),
                           .external = open.external,
                           .arguments = open.call.arguments,
                           .result = result,
                           .slot = &open.slot};
  callback(&call, open.member->client.data);
}

longpole_record record_of(const Offer& offer, const Finished& finished, uint64_t external) {
  return {.size = sizeof(longpole_record),
          .operation = &offer.operation(),
          .subject = finished.subject,
          .correlation = uint64_t(finished.correlation),
          .external = external,
          .start = finished.start,
          .end = finished.end,
          .thread = finished.thread,
          .device = finished.device,
          .stream = finished.stream,
          .bytes = uint64_t(finished.bytes),
          .kernel_symbol = finished.kernel_symbol};
}

void open_call(const Offer& offer, const Call& call, OpenCalls& calls) {
  const size_t first = calls.size();
  roster.for_each_member(offer.with_callbacks() | offer.with_records(), [&](Member& member) {
    const Member::Visit visit(member);
    if (!visit) return;
    const std::vector<uint64_t>* externals = external_stack_of(member);
    calls.push_back({.offer = &offer,
                     .member = &member,
                     .call = call,
                     .external = externals && !externals->empty() ? externals->back() : 0,
                     .has_callbacks = bool(offer.with_callbacks() >> member.place & 1),
                     .has_record = bool(offer.with_records() >> member.place & 1),
                     .is_first = calls.size() == first});
    call_back(member.client.on_enter, calls.back(), nullptr);
  });
  const Time start = now();
  for (OpenCall& open : std::span(calls).subspan(first)) open.start = start;
}

void close_call(std::span<OpenCall> views, const Call& ending, int64_t thread) {
  const Time end = now();
  for (auto open = views.rbegin(); open != views.rend(); ++open) {
    const Member::Visit visit(*open->member);
    if (!visit) continue;
    call_back(open->member->client.on_exit, *open, ending.result);
    if (!open->has_record) continue;
    const Finished finished{.subject = open->call.subject,
                            .start = open->start,
                            .end = std::max(end, open->start),
                            .correlation = open->call.correlation,
                            .bytes = ending.bytes,
                            .thread = thread};
    open->member->add_record(record_of(*open->offer, finished, open->external));
  }
}

void count_lost_for(uint32_t places, uint64_t records) {
  roster.for_each_member(places, [&](Member& member) {
    if (const Member::Visit visit{member}) member.count_lost(records);
  });
}

}  // namespace

void enter_wanted(Offer& offer, const Call& call) {
  if (is_muted() || !offer.announce()) return;
  const Unseen unseen;
  ThreadCalls& thread = calls_of_this_thread();
  thread.open.size() < kMostOpenCalls ? open_call(offer, call, thread.open)
                                      : void(++thread.too_deep);
  // After the callbacks, in which a client may push an id for this very call.
  if (offer.role() == Offer::SUBMITTING_CALL) carry_externals_to(call.correlation);
}

void leave_wanted(Offer& offer, const Call& call) {
  if (!thread_calls || is_muted()) return;
  const Unseen unseen;
  if (thread_calls->too_deep > 0) return void(--thread_calls->too_deep);
  OpenCalls& calls = thread_calls->open;
  const auto last = std::find_if(calls.rbegin(), calls.rend(), [&](const OpenCall& open) {
    return open.offer == &offer && open.call.owner == call.owner;
  });
  if (last == calls.rend()) return;
  const auto first = std::ranges::find_if(last, calls.rend(), &OpenCall::is_first).base() - 1;
  if (cached_tid == 0) cached_tid = gettid();
  close_call({first, last.base()}, call, cached_tid);
  calls.erase(first, last.base());
}

void add_record(Offer& offer, const Finished& finished) {
  if (!offer.announce()) return;
  roster.for_each_member(offer.with_records(), [&](Member& member) {
    const Member::Visit visit(member);
    if (!visit || !(offer.with_records() >> member.place & 1)) return;
    const bool is_gpu_work = offer.role() == Offer::GPU_WORK;
    member.add_record(
        record_of(offer, finished, is_gpu_work ? member.external_of(finished.correlation) : 0));
  });
}

void count_lost(const Offer& offer, uint64_t records) {
  count_lost_for(offer.with_records(), records);
}

void count_lost_gpu_work(uint64_t records) {
  count_lost_for(kernels.with_records() | copies.with_records() | fills.with_records(), records);
}

void start_free_range(uint64_t id, Name name) {
  if (is_muted() || !free_ranges.announce()) return;
  const Unseen unseen;
  OpenFreeRanges* open = open_free_ranges;
  if (!open) {
    auto* const made = new OpenFreeRanges;
    open_free_ranges.compare_exchange_strong(open, made) ? void(open = made) : delete made;
  }
  std::unique_lock lock(open->mutex);
  if (open->by_id.size() == kMostFreeRanges) return;
  lock.unlock();
  OpenCalls views;
  open_call(free_ranges, {.subject = name->text}, views);
  lock.lock();
  open->by_id.emplace(id, std::move(views));
}

void stop_free_range(uint64_t id) {
  OpenFreeRanges* const open = open_free_ranges;
  if (!open || is_muted()) return;
  const Unseen unseen;
  std::unique_lock lock(open->mutex);
  const auto range = open->by_id.extract(id);
  lock.unlock();
  if (range) close_call(range.mapped(), {}, kUnknown);
}

// As in the recording, what the parent has begun does not end in the child.
void forget_open_calls_after_fork() {
  open_free_ranges = nullptr;
  cached_tid = 0;
  if (thread_calls && !is_in_callback()) thread_calls->open.clear();
}

void push_external(Member& member, uint64_t id) {
  const Unseen unseen;
  if (std::vector<uint64_t>* ids = external_stack_of(member)) return ids->push_back(id);
  std::vector<ExternalStack>& stacks = calls_of_this_thread().externals;
  std::erase_if(stacks, [](const ExternalStack& stack) { return stack.member->has_left(); });
  stacks.push_back({&member, {id}});
}

uint64_t pop_external(Member& member) {
  std::vector<uint64_t>* ids = external_stack_of(member);
  if (!ids || ids->empty()) return 0;
  const uint64_t id = ids->back();
  ids->pop_back();
  return id;
}

}  // namespace longpole::recorder::clients

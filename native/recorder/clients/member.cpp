#include "clients/member.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/recording.hpp"

namespace longpole::recorder::clients {
namespace {

// GPU work that is reported after so many later launches may have lost its external id.
constexpr size_t kMostExternals = 1 << 18;
constexpr Time kCensusEvery = 400 * kMillisecond;

LONGPOLE_THREAD_LOCAL int callback_depth = 0;

}  // namespace

void collect_gpu_work() {
  const Unseen unseen;
  if (Recording* recording = Recording::if_started()) recording->helper.collect_deliveries();
}

bool is_in_callback() { return callback_depth > 0; }

// Other libraries' fork handlers may run in the child before ours has freed our locks.
bool is_muted() { return is_inside_recorder() || is_forking(); }

InCallback::InCallback() { ++callback_depth; }

InCallback::~InCallback() { --callback_depth; }

Member::Member(const longpole_client& client, unsigned place)
    : client(client),
      place(place),
      capacity_(client.buffer_records ? client.buffer_records : kUsualRecords),
      watermark_(std::clamp<size_t>(
          client.watermark_records ? client.watermark_records : capacity_ / 2, 1, capacity_)) {}

void Member::add_record(const longpole_record& record) {
  // A runtime has delivered within a callback, which may be this buffer's own.
  const bool is_nested = callback_depth > 1;
  Buffers& buffers = *buffers_;
  std::unique_lock lock(buffers.filling_mutex);
  while (buffers.filling.size() >= capacity_ && !is_nested) {
    if (client.drops_when_full) return void(++buffers.lost);
    lock.unlock();
    deliver(capacity_);
    lock.lock();
  }
  buffers.filling.push_back(record);
  if (buffers.filling.size() != watermark_) return;
  lock.unlock();
  wake_thread();
}

void Member::count_lost(uint64_t records) {
  const std::lock_guard locked(buffers_->filling_mutex);
  buffers_->lost += records;
}

// With a `least` of 0, it delivers whatever there is to say.
void Member::deliver(size_t least) {
  Buffers& buffers = *buffers_;
  const std::lock_guard delivering(buffers.delivery_mutex);
  uint64_t lost = 0;
  {
    const std::lock_guard locked(buffers.filling_mutex);
    if (buffers.filling.size() < least || (buffers.filling.empty() && buffers.lost == 0)) return;
    buffers.filling.swap(buffers.delivered);
    lost = std::exchange(buffers.lost, 0);
  }
  for (const longpole_record& record : buffers.delivered) buffers.pointers.push_back(&record);
  client.on_records(buffers.pointers.data(), buffers.pointers.size(), lost, client.data);
  buffers.delivered.clear();
  buffers.pointers.clear();
}

// Each client has a thread of its own, so that a slow one holds up no other.
void Member::wake_thread() {
  buffers_->bell.ring();
  if (buffers_->has_thread.exchange(true)) return;
  const auto run = [](void* self) { static_cast<Member*>(self)->run_thread(); };
  if (start_thread("longpole-client", run, this) != 0) buffers_->has_thread = false;
}

void Member::run_thread() {
  while (!has_left_ && !only_our_threads_remain()) {
    buffers_->bell.wait(kCensusEvery);
    if (buffers_->wants_flush.exchange(false)) flush();
    if (const Visit visit{*this}) deliver(watermark_);
  }
  buffers_->has_thread = false;
}

void Member::flush() {
  if (!client.on_records || has_left_ || is_forking()) return;
  if (is_in_callback()) {
    buffers_->wants_flush = true;
    return wake_thread();
  }
  collect_gpu_work();
  if (const Visit visit{*this}) deliver(0);
}

void Member::note_external(uint64_t correlation, uint64_t external) {
  const std::lock_guard locked(buffers_->externals_mutex);
  auto& externals = buffers_->externals;
  if (externals.size() == kMostExternals) buffers_->older_externals = std::exchange(externals, {});
  externals[correlation] = external;
}

uint64_t Member::external_of(uint64_t correlation) {
  const std::lock_guard locked(buffers_->externals_mutex);
  for (const auto* known : {&buffers_->externals, &buffers_->older_externals}) {
    if (const auto found = known->find(correlation); found != known->end()) return found->second;
  }
  return 0;
}

void Member::finish(Time deadline) {
  const InCallback in_callback;
  buffers_->bell.ring();
  for (; visits_ > 0; usleep(100)) {
    if (boot_time() > deadline) return;
  }
  deliver(0);
  if (client.on_finish) client.on_finish(client.data);
  std::exchange(buffers_->filling, {}), std::exchange(buffers_->delivered, {});
  std::exchange(buffers_->pointers, {}), std::exchange(buffers_->externals, {});
  std::exchange(buffers_->older_externals, {});
}

void Member::restart_after_fork() {
  visits_ = 0;
  buffers_ = new Buffers;
}

}  // namespace longpole::recorder::clients

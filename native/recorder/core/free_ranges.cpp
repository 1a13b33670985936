#include "core/free_ranges.hpp"

#include "core/gate.hpp"
#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kOpenRangesBytes = 32 << 10, kMostRanges = 1 << 20;
// It goes on through a fork, so that an id from the parent stops nothing in the child.
constinit std::atomic<uint64_t> ranges_started = 0;
LONGPOLE_THREAD_LOCAL volatile bool is_in_range_call = false;

// Tells a signal handler that its own thread may hold the lock.
struct RangeCall {
  RangeCall() { is_in_range_call = true; }
  ~RangeCall() { is_in_range_call = false; }
};

}  // namespace

FreeRanges::FreeRanges(Recording& recording)
    : recording_(recording),
      stream_(recording, "ranges", {.may_forget = true}),
      open_(recording, "ranges", kOpenRangesBytes) {}

// Slots are reused in any order, so they all bear one time and give their starts in a field.
OpenEvent* FreeRanges::show(const Range& range) {
  OpenEvent* slot = free_slots_.empty() ? open_.slot(slots_used_) : free_slots_.back();
  if (!slot) return nullptr;
  free_slots_.empty() ? void(++slots_used_) : free_slots_.pop_back();
  *slot = {first_start_, StateId::UNUSED, Kind::RANGE, 0, range.name->id, range.start, 0};
  commit(slot->id, StateId::OPEN_RANGE);
  open_.show(slots_used_);
  return slot;
}

uint64_t FreeRanges::start(Name name, std::string_view args) {
  const uint64_t id = ++ranges_started;
  if (is_in_range_call) return recording_.status.count_lost(1), id;
  const RangeCall call;
  const Locked locked(mutex_);
  if (ranges_.size() == kMostRanges) return recording_.status.count_lost(1), id;
  if (name->opens_gate) gate.enter_range();
  Range range{name, now(), std::string(args), gate.is_open() && !name->is_skipped,
              gate.loses() && !name->is_skipped};
  if (range.is_kept && !track_) {
    track_ = add_track({.type = TrackType::ASIDE, .name = "ranges"});
    open_.set_track(*track_);
    first_start_ = range.start;
  }
  if (range.is_kept) range.shown = show(range);
  ranges_.emplace(id, std::move(range));
  return id;
}

void FreeRanges::stop(uint64_t id) {
  if (is_in_range_call) return;
  const RangeCall call;
  const Locked locked(mutex_);
  const auto found = ranges_.find(id);
  if (found == ranges_.end()) return;
  const Range& range = found->second;
  if (range.is_kept) {
    const Time end =
        std::max({gate.is_open() ? now() : gate.closed_at(), range.start + 1, stream_.last_time()});
    if (range.shown) commit(range.shown->duration, end - range.start);
    write_placed(stream_, {.track = *track_,
                           .kind = Kind::RANGE,
                           .name = range.name,
                           .start = range.start,
                           .end = end,
                           .args = range.args});
  }
  if (range.shown) {
    commit(range.shown->id, StateId::UNUSED);
    free_slots_.push_back(range.shown);
  }
  if (range.is_lost) recording_.status.count_lost(1);
  if (range.name->opens_gate) gate.leave_range();
  ranges_.erase(found);
}

void FreeRanges::close() {
  const Locked locked(mutex_);
  stream_.close();
  if (free_slots_.size() < slots_used_) return;
  open_.remove();
  free_slots_.clear();
  slots_used_ = 0;
}

}  // namespace longpole::recorder

#include "totals/totals.hpp"

#include <algorithm>
#include <bit>

namespace longpole {
namespace {

// Each doubling is cut into 64 buckets.
constexpr int kFineBits = 6;
constexpr size_t kMostRunningKernels = 256;

uint32_t bucket_of(Time ns) {
  const int shift = std::max<int>(std::bit_width(static_cast<uint64_t>(ns)) - kFineBits - 1, 0);
  return (shift << kFineBits) + (ns >> shift);
}

Time middle_of(uint32_t bucket) {
  const int shift = std::max<int>((bucket >> kFineBits) - 1, 0);
  return (Time{bucket - (shift << kFineBits)} << shift) + (Time{1} << shift) / 2;
}

uint64_t histogram_key(int32_t key, Kind kind, uint32_t bucket) {
  return pair_key(key, static_cast<uint32_t>(kind) << 16 | bucket);
}

Time saturating_sum(Time a, Time b) {
  return std::min(a, kNever - std::min(b, kNever)) + std::min(b, kNever);
}

}  // namespace

Totals::Totals(const std::vector<TrackType>& track_types) {
  for (const TrackType type : track_types) threads_.push_back({type});
}

int32_t Totals::total_for(const SpanRow& span) {
  int32_t& id = total_ids_[pair_key(span.track << 4 | static_cast<int>(span.kind), span.name)];
  if (id == 0) {
    totals_.push_back({.track = span.track,
                       .name = span.name,
                       .kind = span.kind,
                       .first_start = span.start,
                       .most_start = span.start});
    id = static_cast<int32_t>(totals_.size());
  }
  return id - 1;
}

void Totals::add(std::span<const SpanRow> spans) {
  for (const SpanRow& span : spans) {
    Thread& thread = threads_.at(span.track);
    const int32_t id = total_for(span);
    Total& total = totals_[id];
    ++total.count;
    total.total = saturating_sum(total.total, span.dur);
    total.bytes = saturating_sum(total.bytes, span.bytes);
    total.least = std::min(total.least, span.dur);
    if (span.dur > total.most) total.most = span.dur, total.most_start = span.start;
    total.last_end = std::max(total.last_end, span.end());
    ++by_name_[histogram_key(span.name, span.kind, bucket_of(span.dur))];
    ++by_track_[histogram_key(span.track, span.kind, bucket_of(span.dur))];

    if (thread.type == TrackType::THREAD) {
      if (thread.now == kLongAgo) open_threads_.push_back(span.track);
      run_until(thread, span.start);
      crossed_ += !thread.open.empty() && crosses(span, thread.open.back());
      thread.open.push_back({span.end(), id});
      continue;
    }
    total.self = total.total;
    if (thread.type != TrackType::STREAM) continue;
    busy_ += std::max<Time>(span.end() - std::max(busy_until_, span.start), 0);
    busy_until_ = std::max(busy_until_, span.end());
    if (span.kind == Kind::KERNEL) add_kernel(span, id);
  }
}

bool Totals::crosses(const SpanRow& span, const Open& outer) const {
  // A range that a Python function opens outlives that function, and rightly so.
  const bool one_is_a_frame =
      (span.kind == Kind::FUNCTION) != (totals_[outer.total].kind == Kind::FUNCTION);
  // Times in whole microseconds make children overhang their parents by one.
  return !one_is_a_frame && span.end() > outer.end + kMicrosecond;
}

// Each moment belongs to the open span that started last.
void Totals::run_until(Thread& thread, Time time) {
  for (; !thread.open.empty(); thread.open.pop_back()) {
    const Open& inner = thread.open.back();
    const Time until = std::max(std::min(inner.end, time), thread.now);
    totals_[inner.total].self += until - std::exchange(thread.now, until);
    if (inner.end > time) break;
  }
  thread.now = time;
}

void Totals::add_kernel(const SpanRow& span, int32_t total) {
  retire_kernels(running_.size() < kMostRunningKernels ? span.start : kNever);
  Running kernel{span.end(), span.dur, 0, span.track, total};
  for (Running& other : running_) {
    const Time both = other.track == span.track ? 0 : std::min(other.end, span.end()) - span.start;
    other.overlap += both, kernel.overlap += both;
  }
  running_.push_back(kernel);
}

void Totals::retire_kernels(Time time) {
  std::erase_if(running_, [&](const Running& kernel) {
    if (kernel.end > time) return false;
    Total& total = totals_[kernel.total];
    if (kernel.overlap <= kernel.dur / 10) ++total.alone_count, total.alone += kernel.dur;
    if (kernel.overlap > kernel.dur / 2) ++total.shared_count, total.shared += kernel.dur;
    return true;
  });
}

Time Totals::end_clock() {
  for (const int32_t track : std::exchange(open_threads_, {})) run_until(threads_[track], kNever);
  retire_kernels(kNever);
  busy_until_ = kLongAgo;
  return std::exchange(busy_, 0);
}

std::vector<HistogramRow> Totals::rows(const FlatMap<int64_t>& histograms) {
  std::vector<HistogramRow> rows;
  histograms.for_each([&](uint64_t key, int64_t count) {
    rows.push_back(
        {static_cast<int32_t>(key >> 32), Kind(key >> 16 & 0xFF), middle_of(key & 0xFFFF), count});
  });
  return rows;
}

}  // namespace longpole

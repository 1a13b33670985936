#include "core/late_spans.hpp"

#include <algorithm>

namespace longpole::recorder {
namespace {

constexpr size_t kMostLanes = 64;

}  // namespace

void write_placed(Stream& stream, const LateSpan& span) {
  const Time duration = span.end - span.start;
  const uint32_t args_id = span.shared_args ? span.shared_args->id : 0;
  const bool is_narrow = span.args.empty() && (span.track | span.name->id | args_id) >> 16 == 0 &&
                         (duration | span.correlation | span.bytes) >> 32 == 0;
  const Form form = span.node ? Form::NODE : span.bytes ? Form::TRANSFER : Form::WORK;
  const bool fits = is_narrow && is_declared(form, span.kind) &&
                    (form == Form::TRANSFER ? args_id == 0 : span.bytes == 0);
  const auto write_narrow = [&](auto... rest) {
    stream.write(event_id(form, span.kind), span.end, uint16_t(span.track), uint32_t(duration),
                 uint16_t(span.name->id), uint32_t(span.correlation), rest...);
  };
  if (!fits) {
    stream.write(event_id(Form::PLACED, span.kind), span.end, span.track, duration, span.name->id,
                 span.correlation, span.bytes, args_id, span.node, Text(span.args));
  } else if (form == Form::NODE) {
    write_narrow(uint16_t(args_id), span.node);
  } else {
    form == Form::WORK ? write_narrow(uint16_t(args_id)) : write_narrow(uint32_t(span.bytes));
  }
}

// The latest lane that the span can follow, which needs the fewest lanes and keeps them in order.
LateSpans::Lane& LateSpans::lane_for(Time end) {
  const auto found = std::ranges::find_if(lanes_, [&](Lane& lane) { return lane.until <= end; });
  if (found != lanes_.end()) return *found;
  if (lanes_.size() == kMostLanes) {
    lanes_.back().stream->close();
    return lanes_.back();
  }
  const std::string name = "gpu" + std::to_string(lanes_.size());
  return lanes_.emplace_back(new Stream(recording_, name, {.may_forget = true}));
}

void LateSpans::write(std::span<LateSpan> batch) {
  const Locked locked(mutex_);
  order_.clear();
  for (LateSpan& span : batch) {
    span.start = std::max<Time>(span.start, 0);
    span.end = std::max(span.start, span.end);
    order_.emplace_back(span.end, &span);
  }
  if (!std::ranges::is_sorted(order_)) std::ranges::sort(order_);
  for (const auto& [end, span] : order_) {
    Lane& lane = lane_for(end);
    lane.until = end;
    write_placed(*lane.stream, *span);
  }
}

void LateSpans::close() {
  const Locked locked(mutex_);
  for (Lane& lane : lanes_) lane.stream->close();
}

}  // namespace longpole::recorder

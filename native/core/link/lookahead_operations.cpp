// The part of Lookahead that gives each operation to the call, work or thread that it is about.

#include "link/lookahead.hpp"

namespace longpole {

void Lookahead::add_operation(const OperationRow& row) {
  Track& track = tracks_[row.track];
  if (track.is_watched) {
    if (row.operation == Operation::WAKE_IN) wakenings.push_back(row);
    if (row.operation == Operation::WAKE_OUT) --wakings.emplace_back(row).start;
  } else if (row.operation == Operation::CALL || row.operation == Operation::FOUND_DONE) {
    describe_call(track, row);
  } else if (row.operation >= Operation::ARRIVE) {
    flows_out.push_back(row);
  } else if (row.operation >= Operation::STREAM_FLAGS) {
    add_statement(row);
  } else if (row.operation != Operation::COLLECTIVE) {
    add_flow(track, row);
  }
}

// The first statement about a stream or node holds from the start, however late it is stamped.
void Lookahead::add_statement(const OperationRow& row) {
  if (row.operation == Operation::GRAPH_NODE) {
    for (size_t index = works_.size(); index-- > 0;) {
      WorkRow& work = works_[index];
      if (work.span.start < row.start) break;
      if (work.span.track == row.track && work_of(work).node == 0)
        return void(work.work->node = row.event);
    }
  } else if (row.operation == Operation::STREAM_FLAGS &&
             std::exchange(flagged_streams_[row.stream], true)) {
    statements.push_back(row);
  } else {
    statements.push_front(row);
    statements.front().start = kLongAgo;
  }
}

void Lookahead::add_flow(Track& track, OperationRow row) {
  const bool is_enclosed = track.last && track.last->span.end() >= row.start;
  if (row.operation == Operation::FLOW_IN) {
    (is_enclosed ? track.last->extend().flow : track.flow) = row.event;
  } else if (row.operation != Operation::WAKE_IN) {
    // The two ends of a wake-up share a time, and its cause must be written first.
    if (row.operation == Operation::WAKE_OUT) --row.start;
    flows_out.push_back(row);
  } else if (!stated_.handoffs) {
    if (wakes_.size() == rows_) wakes_.pop_front();
    wakes_.push_back(row);
  } else if (is_enclosed) {
    track.last->extend().release = row.event;
  } else if (!track.last) {
    track.release = row.event;
  }
}

void Lookahead::describe_call(Track& track, const OperationRow& row) {
  const bool is_of_last = row.correlation == 0 && track.last_call_start == row.start;
  const int64_t correlation = is_of_last ? track.last_call : row.correlation;
  if (correlation == 0) return;
  Call& call = call_of(correlation);
  call.found_done |= row.operation == Operation::FOUND_DONE;
  if (row.stream != kUnknown) call.stream = row.stream;
  if (row.event != kUnknown) call.event = row.event;
  if (row.awaited_stream != kUnknown) {
    call.awaited_stream = row.awaited_stream;
    Call* record = find_call(row.awaited_correlation);
    if (record && record != &call && record->is_seen() && !record->made) {
      record->stream = row.awaited_stream;
      call.record = CallRef(*record);
    }
  }
  if (!call.is_seen()) keep_a_while(correlation, &call);
}

int64_t Lookahead::take_wake(int32_t track, Time time) {
  while (!wakes_.empty() && wakes_.front().start < time) wakes_.pop_front();
  for (auto wake = wakes_.begin(); wake != wakes_.end() && wake->start == time; ++wake) {
    if (wake->track == track) return wake->event;
  }
  return kUnknown;
}

}  // namespace longpole

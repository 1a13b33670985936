#include "core/call_span.hpp"

#include <utility>

namespace longpole::recorder {

void CallSpan::begin_with_frame(Name name) {
  name_ = name;
  if (recorder::begin(Kind::MPI, name, this))
    start_ = ThreadLog::if_attached()->frames_.back().start;
}

void CallSpan::end_with_frame(int64_t bytes, std::string_view args) {
  ThreadLog* const log = name_ ? ThreadLog::if_attached() : nullptr;
  const ThreadLog* const without_frame = std::exchange(log_, nullptr);
  // A forked child has another log.
  if (!log || (without_frame && without_frame != log)) return;
  if (without_frame) {
    const ThreadLog::Busy busy(*log);
    log->frames_.push_back(
        {start_, name_, this, 0, log->depth_ - 1, Kind::MPI, ThreadLog::Fate::KEPT, false});
  }
  if (!args.empty()) recorder::describe(args, this);
  if (recorder::end(this, bytes) && start_ && gate.is_open()) log_ = log;
}

void CallSpan::end_access_with_frame(int32_t target, int64_t bytes) {
  end_with_frame(bytes, std::string(R"({"target":)").append(std::to_string(target)) + '}');
}

void CallSpan::add_wide(Message m) {
  log_->stream_.write(EventId::WIDE_MESSAGE, log_->latest_, m.step, log_->latest_ - start_,
                      m.collective, m.communicator, m.peer, m.tag, m.bytes, m.received, m.request);
}

}  // namespace longpole::recorder

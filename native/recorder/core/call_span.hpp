#pragma once

// The span of an MPI call, and the steps of its messages. Such calls can take less time than a
// span, so the usual one keeps its state with the caller, and has no frame in the thread's log.

#include "core/gate.hpp"
#include "core/messages.hpp"
#include "core/thread_log.hpp"

namespace longpole::recorder {

class CallSpan {
 public:
  void begin(Name name) {
    ThreadLog* const log = ThreadLog::current_;
    if (!log || log->is_busy_ || log->has_stacks_ || name->is_skipped || name->opens_gate ||
        name->id > UINT16_MAX || !gate.is_open() || !log->open_.has_slot(log->depth_) ||
        log->depth_ >= UINT8_MAX) [[unlikely]] {
      return begin_with_frame(name);
    }
    const ThreadLog::Busy busy(*log);
    log_ = log, name_ = name, start_ = log->stamp();
    log->open_.push(log->depth_++, start_, Kind::MPI, name->id);
  }

  // One of these four ends it. They do nothing if it has not begun.

  void end() {
    if (!is_quick()) return end_with_frame(0, {});
    close(event_id(Form::PLAIN, Kind::MPI));
  }
  [[gnu::noinline]] void end_with_frame(int64_t bytes, std::string_view args);
  // Of a call that reaches into another rank's memory.
  void end_access(int32_t target, int64_t bytes) {
    if (bytes >> 32 || !is_quick()) return end_access_with_frame(target, bytes);
    close(EventId::ACCESS, target, uint32_t(bytes));
  }
  // Of a call that found nothing. Those in quick succession become one span.
  void end_poll() {
    if (!is_quick()) return end_with_frame(0, {});
    ThreadLog& log = *log_;
    const ThreadLog::Busy busy(log);
    ThreadLog::Polls& polls = log.polls_;
    const Time time = log.latest_;
    const uint32_t depth = --log.depth_;
    log.open_.show(depth);
    if (polls.depth == depth && start_ - polls.event.time <= kLongestPollGap &&
        time - polls.start < kLongest && log.stream_.may_prolong(polls.event, time)) {
      polls.inside += time - start_;
      return log.stream_.prolong(polls.event, time, time - polls.start, ++polls.calls,
                                 polls.inside);
    }
    polls = {{}, start_, depth, 1, uint32_t(time - start_)};
    polls.event = log.stream_.write_prolongable(EventId::POLLS, time, polls.inside, polls.calls,
                                                polls.inside, uint8_t(depth), uint16_t(name_->id));
  }

  // After its end. COLLECTIVE_END stands for the beginning too.
  void add(const Message& m) {
    if (!log_) return;
    const ThreadLog::Busy busy(*log_);
    const Time time = log_->latest_, duration = time - start_;
    const auto write = [&](EventId id, auto... fields) {
      log_->stream_.write(id, time, m.step, uint32_t(duration), fields...);
    };
    const auto communicator = uint16_t(m.communicator);
    const auto bytes = uint32_t(m.bytes), request = uint32_t(m.request);
    const bool has_request = m.request != kUnknown, is_addressed = m.communicator != kUnknown;
    if ((duration | m.bytes | m.received | (has_request ? m.request : 0)) >> 32 ||
        m.communicator > UINT16_MAX) [[unlikely]] {
      add_wide(m);
    } else if (!is_addressed) {
      write(EventId::REQUEST, request);
    } else if (m.collective != CollectiveKind::NONE) {
      if (has_request) return add_wide(m);
      write(EventId::COLLECTIVE, m.collective, communicator, m.peer, bytes, uint32_t(m.received));
    } else if (has_request) {
      write(EventId::REQUESTED_TRANSFER, communicator, m.peer, m.tag, bytes, request);
    } else {
      write(EventId::TRANSFER, communicator, m.peer, m.tag, bytes);
    }
  }

 private:
  // A longer pause between two polls is the program's own work.
  static constexpr Time kLongestPollGap = 2000, kLongest = Time{1} << 31;

  // Reads the clock.
  bool is_quick() {
    if (!log_ || log_ != ThreadLog::current_ || !gate.is_open()) [[unlikely]]
      return false;
    const ThreadLog::Busy busy(*log_);
    return log_->stamp() - start_ < kLongest;
  }
  template <class... Fields>
  void close(EventId id, Fields... fields) {
    ThreadLog& log = *log_;
    const ThreadLog::Busy busy(log);
    const Time time = log.latest_, duration = time - start_;
    const uint32_t depth = --log.depth_;
    log.open_.set_duration(depth, duration);
    log.stream_.write(id, time, uint32_t(duration), uint8_t(depth), uint16_t(name_->id), fields...);
    log.open_.show(depth);
  }
  [[gnu::noinline]] void begin_with_frame(Name name);
  [[gnu::noinline]] void end_access_with_frame(int32_t target, int64_t bytes);
  [[gnu::noinline]] void add_wide(Message message);

  ThreadLog* log_ = nullptr;  // while it has no frame, and once it has been written whole
  Name name_ = nullptr;
  Time start_ = 0;
};

}  // namespace longpole::recorder

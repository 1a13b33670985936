#include "core/thread_log.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "clients/markers.hpp"
#include "core/gate.hpp"
#include "core/recording.hpp"
#include "stacks/stack.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kOpenSpansBytes = 8 << 10, kMostFrames = 1 << 16;
LONGPOLE_THREAD_LOCAL ThreadLog* hidden_log = nullptr;

std::string system_name_of_thread() {
  char name[17] = {};
  prctl(PR_GET_NAME, name);
  return name;
}

Track own_track(std::string_view name) {
  return {.type = TrackType::THREAD, .name = name, .tid = gettid()};
}

}  // namespace

LONGPOLE_THREAD_LOCAL ThreadLog* ThreadLog::current_ = nullptr;

ThreadLog::ThreadLog(Recording& recording, size_t number)
    : stream_(recording, "thread" + std::to_string(number),
              {.may_drop = settings().drops_when_full, .may_forget = true}),
      open_(recording, "thread" + std::to_string(number), kOpenSpansBytes),
      recording_(recording) {
  frames_.reserve(64);
}

ThreadLog* ThreadLog::attach() {
  Recording* recording = is_inside_recorder() ? nullptr : Recording::get();
  if (!recording) return nullptr;
  if (hidden_log) return hidden_log;
  const StructureLock locked;
  // A signal handler may have come first.
  if (current_) return current_;
  static constinit pthread_key_t key = PTHREAD_KEYS_MAX;
  if (key == PTHREAD_KEYS_MAX) pthread_key_create(&key, detach);
  ThreadLog& log = recording->take_idle_log();
  log.system_name_ = system_name_of_thread();
  log.is_renamed_ = false;
  log.track_ = recording->definitions.add_track(own_track(log.system_name_));
  log.stream_.set_track(log.track_);
  log.open_.set_track(log.track_);
  pthread_setspecific(key, &log);
  return (is_forking() ? hidden_log : current_) = &log;
}

void ThreadLog::detach(void* untyped) {
  // A forked child has inherited the key, but not the log.
  if (untyped != current_) return;
  ThreadLog& log = *current_;
  log.is_busy_ = false;
  log.too_deep_ = 0;
  while (!log.frames_.empty()) log.end(log.frames_.back().owner, 0);
  // A thread may exit within a call that has no frame.
  log.open_.show(log.depth_ = 0);
  if (!log.is_renamed_ && system_name_of_thread() != log.system_name_) {
    log.rename(system_name_of_thread());
  }
  const StructureLock locked;
  current_ = nullptr;
  log.recording_.add_idle_log(log);
}

void ThreadLog::set_aside(std::string_view name) {
  const Track track{.type = TrackType::ASIDE, .name = name, .tid = gettid()};
  if (!current_) return void(add_track(track));
  const TrackId id = current_->track_;
  detach(current_);
  redefine_track(id, track);
}

void ThreadLog::hide_for_fork() { hidden_log = std::exchange(current_, nullptr); }

void ThreadLog::return_from_fork(bool is_child) {
  current_ = is_child ? nullptr : hidden_log;
  hidden_log = nullptr;
}

ThreadLog* ThreadLog::if_hidden() { return Recording::if_started() ? hidden_log : nullptr; }

void ThreadLog::close_own_files() {
  if (current_ && !current_->is_busy_) current_->close_files();
}

void ThreadLog::close_files() {
  const Busy busy(*this);
  stream_.close();
  if (depth_ == 0) open_.remove();
}

void ThreadLog::rename(std::string_view name) {
  is_renamed_ = true;
  redefine_track(track_, own_track(name));
}

inline void ThreadLog::show(const Frame& frame) {
  if (OpenEvent* slot = open_.slot(frame.depth)) {
    *slot = {frame.start,    StateId::OPEN_ON_THREAD, frame.kind, static_cast<uint8_t>(frame.depth),
             frame.name->id, frame.correlation,       0};
  }
}

inline bool ThreadLog::begin(Kind kind, Name name, Owner owner, int64_t correlation) {
  if (is_busy_) [[unlikely]]
    return false;
  const Busy busy(*this);
  if (frames_.size() == kMostFrames) [[unlikely]]
    return ++too_deep_, false;
  if (name->opens_gate) [[unlikely]]
    gate.enter_range();
  if (name->is_skipped || !gate.is_open()) [[unlikely]] {
    const Fate fate = !name->is_skipped && gate.loses() ? Fate::LOST : Fate::LEFT_OUT;
    frames_.push_back({0, name, owner, correlation, depth_, kind, fate, false});
    return false;
  }
  // Its file is made before the clock is read.
  open_.slot(depth_);
  const bool takes_stack = has_stacks_ && (kind == Kind::API || kind == Kind::MPI);
  const Name stack = takes_stack ? stack_of_call(name) : nullptr;
  frames_.push_back({stamp(), name, owner, correlation, depth_, kind, Fate::KEPT, false, stack});
  show(frames_.back());
  open_.show(++depth_);
  return true;
}

size_t ThreadLog::frames_up_to(Owner owner) const {
  size_t count = frames_.size();
  while (count > 0 && frames_[count - 1].owner != owner) --count;
  return count;
}

void ThreadLog::describe_frame(size_t count, std::string_view args) {
  if (is_busy_ || too_deep_ > 0 || count == 0 || frames_[count - 1].fate != Fate::KEPT) return;
  const Busy busy(*this);
  if (args_.size() < count) args_.resize(count);
  args_[count - 1] = args;
  frames_[count - 1].has_args = !args.empty();
}

inline void ThreadLog::write_interval(const Frame& frame, Time end, int64_t bytes,
                                      std::string_view args) {
  const Time duration = end - frame.start;
  const uint32_t name_id = frame.name->id;
  const auto write_narrow = [&](Form form, auto... rest) {
    stream_.write(event_id(form, frame.kind), end, uint32_t(duration), uint8_t(frame.depth),
                  rest...);
  };
  if (frame.stack && args.empty()) [[unlikely]] {
    stream_.write(event_id(Form::PLACED, frame.kind), end, track_, duration, name_id,
                  frame.correlation, bytes, frame.stack->id, uint32_t{0}, Text(args));
  } else if ((duration | frame.correlation) >> 32 || frame.depth >> 8 || bytes || !args.empty())
      [[unlikely]] {
    stream_.write(event_id(Form::WIDE, frame.kind), end, duration, frame.depth, name_id,
                  frame.correlation, bytes, Text(args));
  } else if (name_id >> 16) [[unlikely]] {
    write_narrow(Form::NUMBERED, name_id, uint32_t(frame.correlation));
  } else if (frame.correlation) {
    write_narrow(Form::CALL, uint16_t(name_id), uint32_t(frame.correlation));
  } else {
    write_narrow(Form::PLAIN, uint16_t(name_id));
  }
}

// The interval cannot be written and its open event withdrawn in one step. So that event is first
// given its duration, by which a reader knows that the interval may be there too.
inline void ThreadLog::finish(const Frame& frame, size_t index, int64_t bytes) {
  if (frame.fate == Fate::KEPT) [[likely]] {
    // A span that outlasts the recording is cut there.
    const Time end = gate.is_open()
                         ? stamp()
                         : std::max({gate.closed_at(), frame.start + 1, stream_.last_time()});
    latest_ = std::max(latest_, end);
    if (OpenEvent* slot = open_.slot(frame.depth)) commit(slot->duration, end - frame.start);
    write_interval(frame, end, bytes, frame.has_args ? args_[index] : std::string_view());
    --depth_;
  } else if (frame.fate == Fate::LOST) {
    recording_.status.count_lost(1);
  }
  if (frame.name->opens_gate) [[unlikely]]
    gate.leave_range();
}

inline bool ThreadLog::end(Owner owner, int64_t bytes) {
  if (is_busy_ || too_deep_ > 0) [[unlikely]] {
    if (!is_busy_) --too_deep_;
    if (gate.is_open()) recording_.status.count_lost(1);
    return true;
  }
  const Busy busy(*this);
  if (frames_.empty() || frames_.back().owner != owner) [[unlikely]] {
    return end_crossed(owner, bytes);
  }
  finish(frames_.back(), frames_.size() - 1, bytes);
  frames_.pop_back();
  open_.show(depth_);
  return true;
}

bool ThreadLog::end_crossed(Owner owner, int64_t bytes) {
  size_t index = frames_up_to(owner);
  if (index-- == 0) return false;
  finish(frames_[index], index, bytes);
  const bool was_kept = frames_[index].fate == Fate::KEPT;
  frames_.erase(frames_.begin() + index);
  if (index < args_.size()) args_.erase(args_.begin() + index);
  for (; was_kept && index < frames_.size(); ++index) {
    --frames_[index].depth;
    if (frames_[index].fate == Fate::KEPT) show(frames_[index]);
  }
  open_.show(depth_);
  return true;
}

void ThreadLog::mark(Name name, std::string_view args) {
  if (name->is_skipped || !(gate.is_open() || gate.loses())) return;
  if (is_busy_ || !gate.is_open()) return recording_.status.count_lost(1);
  const Busy busy(*this);
  stream_.write(EventId::INSTANT, stamp(), name->id, Text(args));
}

void ThreadLog::add_sample(TrackId counter, double value) {
  if (!(gate.is_open() || gate.loses())) return;
  if (is_busy_ || !gate.is_open()) return recording_.status.count_lost(1);
  const Busy busy(*this);
  stream_.write(EventId::COUNTER, stamp(), counter, value);
}

Time ThreadLog::add_span(Kind kind, Name name, Time start, Time end) {
  if (name->is_skipped || !(gate.is_open() || gate.loses())) return 0;
  if (is_busy_ || !gate.is_open()) return recording_.status.count_lost(1), 0;
  const Busy busy(*this);
  end = stamp(end);
  write_interval({std::min(start, end), name, nullptr, 0, depth_, kind}, end, 0, {});
  return end;
}

void ThreadLog::state(const Statement& s, Time time) {
  if (is_busy_) return recording_.status.count_lost(1);
  const Busy busy(*this);
  time = time ? stamp(time) : stamp();
  const bool is_narrow = s.correlation >> 32 == 0 && s.stream == int32_t(s.stream) &&
                         s.event == int32_t(s.event) && s.awaited_stream == kUnknown &&
                         s.awaited_correlation == 0;
  if (!is_narrow) return write_wide_statement(stream_, time, track_, s);
  stream_.write(EventId::OPERATION, time, s.operation, uint32_t(s.correlation), int32_t(s.stream),
                int32_t(s.event), int8_t{kUnknown});
}

bool begin(Kind kind, Name name, Owner owner, int64_t correlation) {
  if (kind == Kind::RANGE) clients::enter(clients::ranges, {.subject = name->text, .owner = owner});
  ThreadLog* log = ThreadLog::of_this_thread();
  return log && log->begin(kind, name, owner, correlation);
}

void describe(std::string_view args) {
  if (ThreadLog* log = ThreadLog::if_attached()) log->describe(args);
}

void describe(std::string_view args, Owner owner) {
  if (ThreadLog* log = ThreadLog::if_attached()) log->describe(args, owner);
}

void add_sample_on_thread(TrackId counter, double value) {
  if (ThreadLog* log = ThreadLog::of_this_thread()) log->add_sample(counter, value);
}

bool end(Owner owner, int64_t bytes) {
  ThreadLog* log = ThreadLog::if_attached();
  const bool has_ended = log && log->end(owner, bytes);
  clients::leave(clients::ranges, {.owner = owner});
  return has_ended;
}

void mark(Name name, std::string_view args) {
  if (ThreadLog* log = ThreadLog::of_this_thread()) log->mark(name, args);
  clients::enter(clients::marks, {.subject = name->text});
  clients::leave(clients::marks);
}

Time add_span(Kind kind, Name name, Time start, Time end) {
  ThreadLog* log = ThreadLog::of_this_thread();
  return log ? log->add_span(kind, name, start, end) : 0;
}

void state(const Statement& statement, Time time) {
  if (ThreadLog* log = ThreadLog::of_this_thread()) log->state(statement, time);
}

void name_thread(std::string_view name) {
  if (ThreadLog* log = ThreadLog::of_this_thread()) log->rename(name);
}

void set_thread_aside(std::string_view name) { ThreadLog::set_aside(name); }

TrackId thread_track() {
  const ThreadLog* log = ThreadLog::of_this_thread();
  return log ? log->track() : 0;
}

}  // namespace longpole::recorder

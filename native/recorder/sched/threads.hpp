#pragma once

#include <optional>
#include <unordered_map>
#include <utility>

#include "sched/code_map.hpp"
#include "sched/trace.hpp"

namespace longpole::recorder::sched {

// Follows what each thread is doing, and writes each stretch of it as that ends.
class Threads {
 public:
  Threads(const Request& request, Trace& trace) : request_(request), trace_(trace) {}

  // Events come in order of time.
  void take(const Event& event);
  // Whether any is recorded now, and whether those are that have no gate of their own.
  void set_schedule(Time time, bool is_in_time, bool is_open_by_default);
  void finish(Time time);
  Time now() const { return now_; }

 private:
  // One image: an exec starts another.
  struct Process {
    uint32_t number = 0;
    std::optional<bool> gate;
    Time kept_since = kNever;
    size_t threads = 0;
    CodeMap code;
  };
  struct Party {
    Other is = Other::NONE;
    uint32_t number = 0;
  };
  struct Thread {
    uint32_t number = 0;
    int32_t pid = 0, creator = 0;
    std::string name;
    std::optional<State> state;  // none once it has exited, or after a loss
    Time since = 0;
    bool has_exited = false;
    uint16_t cpu = 0;
    Party taker;
    Party sampled;  // the last code that it was found in since it got its CPU
    // The last to exit of those that it created.
    uint32_t exited_child = 0;
    Time child_exit = 0;
  };
  // The last of the program's threads to leave a CPU.
  struct Departure {
    int32_t tid = 0;
    uint32_t number = 0;
    Time time = 0;
  };

  Thread* find(int32_t tid);
  Thread& thread_of(const Event& event);
  Thread& add_thread(int32_t pid, int32_t tid, const std::string& name);
  void add_process(int32_t pid, uint32_t parent, const std::string& name);
  void fork(const Event& event);
  void exec(const Event& event);
  void exit(Thread& thread);
  void switch_in(const Event& event);
  void wake(const Event& event);
  void sample(const Event& event);
  void change(Thread& thread, std::optional<State> state, Party other, Time ago = 0);
  void update_gates();
  bool is_kept(const Process& process) const;
  uint32_t name_number(const std::string& text);

  Request request_;
  Trace& trace_;
  std::unordered_map<int32_t, Process> processes_;
  std::unordered_map<int32_t, Thread> threads_;
  std::unordered_map<uint16_t, Departure> departures_;
  std::unordered_map<std::string, uint32_t> names_;
  uint32_t process_count_ = 0, thread_count_ = 0;
  size_t gates_ = 0, open_gates_ = 0;
  bool is_in_time_ = false, is_open_by_default_ = false;
  Time now_ = 0, next_census_ = 0;
};

}  // namespace longpole::recorder::sched

#pragma once

#include <unordered_map>
#include <vector>

#include "clients/clients.hpp"

namespace longpole::recorder::clients {

// Whether this thread is running a client's code, on our call.
bool is_in_callback();
// Whether nothing is to be offered from this thread now.
bool is_muted();
void collect_gpu_work();

// Surrounds each call of a client's code.
class InCallback {
 public:
  InCallback();
  ~InCallback();

 private:
  Unseen unseen_;
};

// A client that has joined. It is never freed, since open calls may name it after it has left.
class Member {
 public:
  static constexpr size_t kUsualRecords = 4096, kMostRecords = 1 << 20;

  // Keeps the member from finishing. If it is false, the member has left.
  class Visit {
   public:
    explicit Visit(Member& member) : member_(member) { ++member.visits_; }
    ~Visit() { --member_.visits_; }
    explicit operator bool() const { return !member_.has_left_; }

   private:
    InCallback in_callback_;
    Member& member_;
  };

  Member(const longpole_client& client, unsigned place);

  // These need a visit.
  void add_record(const longpole_record& record);
  void count_lost(uint64_t records);
  void note_external(uint64_t correlation, uint64_t external);
  uint64_t external_of(uint64_t correlation);

  void flush();
  bool has_left() const { return has_left_; }
  // Gives false if another thread has come first.
  bool begin_leaving() { return !has_left_.exchange(true); }
  // Gives up if one of its callbacks has not returned by the deadline.
  void finish(Time deadline);
  // The parent delivers what was buffered.
  void restart_after_fork();

  const longpole_client client;
  const unsigned place;

 private:
  // What a forked child starts afresh.
  struct Buffers {
    std::mutex filling_mutex, delivery_mutex, externals_mutex;
    std::vector<longpole_record> filling, delivered;
    std::vector<const longpole_record*> pointers;
    uint64_t lost = 0;
    std::unordered_map<uint64_t, uint64_t> externals, older_externals;  // by correlation
    Bell bell;
    std::atomic<bool> has_thread = false, wants_flush = false;
  };

  void wake_thread();
  void run_thread();
  void deliver(size_t least);

  const size_t capacity_, watermark_;
  std::atomic<bool> has_left_ = false;
  std::atomic<int> visits_ = 0;
  Buffers* buffers_ = new Buffers;
};

}  // namespace longpole::recorder::clients

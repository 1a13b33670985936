#pragma once

// How a source offers what it sees to the clients of longpole_client.h. It offers everything,
// whether or not the recorder keeps it or is paused. Any thread may call any of this at any time,
// but with no lock held that a marker could need.

#include <atomic>
#include <string_view>

#include "core/recorder.hpp"
#include "longpole_client.h"

namespace longpole::recorder::clients {

// An operation that clients may choose. It must last for ever, as must its texts:
//   static constinit Offer offer{"mpi", "MPI_Send"};
class Offer {
 public:
  enum Role : uint8_t {
    CALL,
    SUBMITTING_CALL,  // GPU work may bear its correlation id
    GPU_WORK
  };
  using WhenWanted = void (*)(const Offer&);

  constexpr Offer(const char* domain, const char* name, Role role = CALL,
                  WhenWanted when_wanted = nullptr)
      : operation_{sizeof(longpole_operation), domain, name},
        role_(role),
        when_wanted_(when_wanted) {}

  // Also true until its first use, at which the clients are asked.
  bool is_wanted() const { return demand_.load(std::memory_order_relaxed) != Demand::NONE; }
  bool is_heard() const { return demand_.load(std::memory_order_relaxed) == Demand::SOME; }
  // Asks them now, for a source that must subscribe to what they want. `when_wanted` is called if
  // the first to want it comes later.
  bool announce();

  const longpole_operation& operation() const { return operation_; }
  Role role() const { return role_; }
  // A bit for each client.
  uint32_t with_callbacks() const { return with_callbacks_; }
  uint32_t with_records() const { return with_records_; }

 private:
  friend class Roster;
  enum class Demand : uint8_t { NONE, SOME, NOT_ASKED };

  longpole_operation operation_;
  Role role_;
  WhenWanted when_wanted_;
  std::atomic<Demand> demand_ = Demand::NOT_ASKED;
  std::atomic<uint32_t> with_callbacks_ = 0, with_records_ = 0;
  Offer* next_ = nullptr;
};

struct Call {
  int64_t correlation = 0;
  // In the order of the call, as a struct or as a word each. They must last until `leave`.
  const void* arguments = nullptr;
  const char* subject = nullptr;  // a range's, region's or kernel's name, which lasts for ever
  Owner owner = nullptr;          // `leave` closes the latest of its operation and owner
  const void* result = nullptr;   // for `leave`
  int64_t bytes = 0;              // for `leave`
};

void enter_wanted(Offer& offer, const Call& call);
void leave_wanted(Offer& offer, const Call& call);

// On the calling thread. They also make the call's buffered record, and do nothing inside the
// recorder or a client. Test `is_wanted` yourself if the arguments take work to gather.
inline void enter(Offer& offer, const Call& call = {}) {
  if (offer.is_wanted()) [[unlikely]]
    enter_wanted(offer, call);
}
inline void leave(Offer& offer, const Call& call = {}) {
  if (offer.is_heard()) [[unlikely]]
    leave_wanted(offer, call);
}

// What is known only once it has ended.
struct Finished {
  const char* subject = nullptr;  // it lasts for ever
  Time start = 0, end = 0;
  int64_t correlation = 0, bytes = 0;
  int64_t thread = kUnknown, device = kUnknown, stream = kUnknown;
  uint64_t kernel_symbol = 0;
};
// Test `is_wanted` first.
void add_record(Offer& offer, const Finished& finished);

inline constinit Offer kernels{"gpu", "kernel", Offer::GPU_WORK};
inline constinit Offer copies{"gpu", "copy", Offer::GPU_WORK};
inline constinit Offer fills{"gpu", "fill", Offer::GPU_WORK};
// Starts the clients. After it, `is_heard` is enough for those three.
inline void announce_gpu_work() { kernels.announce(), copies.announce(), fills.announce(); }

// Records that the runtime lost, of that operation or of any GPU work.
void count_lost(const Offer& offer, uint64_t records);
void count_lost_gpu_work(uint64_t records);

// Something that lasts until it is withdrawn, and of which a client that joins late is told too.
struct Notice {
  int kind = 0;  // LONGPOLE_CONTEXT and so on
  const char* domain = "";
  uint64_t id = 0, parent = 0;
  int64_t device = kUnknown;
  std::string_view name;
  std::string_view image;  // of a code object; it is not kept
};
void notify(const Notice& notice);
void withdraw(int kind, const char* domain, uint64_t id);

}  // namespace longpole::recorder::clients

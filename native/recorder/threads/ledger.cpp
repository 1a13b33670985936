#include "threads/ledger.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

namespace longpole::recorder::threads {
namespace {

constexpr int kBucketBits = 12, kMostYields = 1000;
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
constexpr uint32_t kSerialMask = (1 << 30) - 1;

struct Bucket {
  std::atomic<bool> is_locked;
  Account accounts[4];
};
constexpr size_t kLedgerBytes = sizeof(Bucket) << kBucketBits;

constinit std::atomic<Bucket*> ledger = nullptr;
constinit std::atomic<uint32_t> serials = 0;
LONGPOLE_THREAD_LOCAL bool holds_account = false;

uint32_t new_serial() { return serials.fetch_add(1, std::memory_order_relaxed) & kSerialMask; }

Bucket* buckets() {
  Bucket* known = ledger.load(std::memory_order_acquire);
  if (known) return known;
  const Unseen unseen;
  void* made =
      mmap(nullptr, kLedgerBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (made == MAP_FAILED) return nullptr;
  if (!ledger.compare_exchange_strong(known, static_cast<Bucket*>(made))) {
    munmap(made, kLedgerBytes);
    return known;
  }
  // Viewers join flows by number across processes.
  serials += getpid() * kGoldenRatio >> 34;
  return static_cast<Bucket*>(made);
}

}  // namespace

OpenAccount::OpenAccount(const void* object, Mode mode) {
  Bucket* all = holds_account ? nullptr : buckets();
  if (!all) return;
  Bucket& bucket = all[reinterpret_cast<uintptr_t>(object) * kGoldenRatio >> (64 - kBucketBits)];
  holds_account = true;
  for (int yields = 0; bucket.is_locked.exchange(true, std::memory_order_acquire); ++yields) {
    if (yields == kMostYields) {
      holds_account = false;
      return;
    }
    sched_yield();
  }
  lock_ = &bucket.is_locked;

  const auto age = [next = serials.load(std::memory_order_relaxed)](const Account& account) {
    return account.object ? (next - account.serial) & kSerialMask : UINT32_MAX;
  };
  Account* spare = nullptr;
  for (Account& account : bucket.accounts) {
    if (account.object == object) account_ = &account;
    if (account.waiters == 0 && (!spare || age(account) > age(*spare))) spare = &account;
  }
  if (mode == IF_KNOWN || (account_ && mode == MAKE_IF_NEW)) return;
  if (!account_) account_ = spare;
  if (account_) *account_ = {.object = object, .serial = new_serial()};
}

OpenAccount::~OpenAccount() {
  if (!lock_) return;
  lock_->store(false, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  holds_account = false;
}

int64_t new_flow() {
  buckets();
  return int64_t{new_serial()} << 32;
}

void clear_ledger() {
  if (Bucket* all = ledger.exchange(nullptr)) munmap(all, kLedgerBytes);
}

}  // namespace longpole::recorder::threads

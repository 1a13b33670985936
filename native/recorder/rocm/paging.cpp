#include "rocm/paging.hpp"

#include <unistd.h>

#include <map>
#include <tuple>

#include "rocm/gpus.hpp"
#include "rocm/process.hpp"
#include "rocm/sdk.hpp"
#include "rocm/work.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr char kMigration[] = "page migration", kPageFault[] = "page fault";
constexpr char kEviction[] = "queue eviction", kUnmapping[] = "unmap from GPU";
constexpr size_t kMostBegunPagings = 1 << 16;

// Some versions give a range's last byte, and some the one after.
int64_t bytes_between(uint64_t first, uint64_t last) { return (last - first + 1) & ~uint64_t{1}; }

void add_paging(const char* name, int64_t gpu, uint64_t start, uint64_t end, int64_t bytes = 0) {
  collect_aside("paging", gpu, name, start, end, bytes);
}

// A migration's GPU is its destination, or else its source.
int64_t either_gpu(int64_t to, int64_t from) { return to == kUnknown ? from : to; }

template <class Scratch>
void add_scratch(const abi::RecordStart& head) {
  const auto* record = whole<Scratch>(&head);
  if (!record) return;
  const char* name = head.operation == abi::kScratchAlloc     ? "scratch alloc"
                     : head.operation == abi::kScratchFree    ? "scratch free"
                     : head.operation == abi::kScratchReclaim ? "scratch async reclaim"
                                                              : "scratch";
  collect_aside("scratch memory", gpu_of_agent(record->agent), name, record->start, record->end);
}

void on_scratch(const abi::RecordStart& head) {
  if (sdk_version() >= kSdk1) return add_scratch<abi::Scratch1>(head);
  if (sdk_version() < kSdk05) return add_scratch<abi::Scratch04>(head);
  // The fields moved while the version and the size stayed.
  const auto* later = whole<abi::Scratch06>(&head);
  if (!later) return;
  const bool is_later = sdk_version() >= kSdk06 || gpu_of_agent(later->agent) != kUnknown;
  is_later ? add_scratch<abi::Scratch06>(head) : add_scratch<abi::Scratch04>(head);
}

void add_whole_paging(const abi::Paging04& record) {
  const auto add = [&](const char* name, int64_t gpu, int64_t bytes = 0) {
    add_paging(name, gpu, record.start, record.end, bytes);
  };
  const auto& [first, last, from, to] = record.migrate;
  switch (record.head.operation) {
    case abi::Paging04::kMigrate:
      return add(kMigration, either_gpu(gpu_of_node(to), gpu_of_node(from)),
                 bytes_between(first, last));
    case abi::Paging04::kFault:
      return add(kPageFault, gpu_of_node(record.fault_or_suspend.node));
    case abi::Paging04::kSuspend:
      return add(kEviction, gpu_of_node(record.fault_or_suspend.node));
    case abi::Paging04::kUnmap:
      return add(kUnmapping, gpu_of_node(record.unmap.node),
                 bytes_between(record.unmap.first, record.unmap.last));
  }
}

struct BegunPagings {
  std::map<std::tuple<const char*, int64_t, uint64_t>, uint64_t> starts;
};

void add_half_of_paging(const abi::Paging06& record) {
  using enum abi::Paging06::Step;
  const int32_t step = record.head.operation;
  auto& starts = of_this_process<BegunPagings>().starts;
  const auto pair = [&](const char* name, int64_t gpu, uint64_t address, int64_t bytes = 0) {
    if (step == kMigrate || step == kFault || step == kEvict) {
      if (starts.size() == kMostBegunPagings) count_lost(starts.size()), starts.clear();
      return void(starts.try_emplace({name, gpu, address}, record.time));
    }
    const auto begun = starts.extract({name, gpu, address});
    add_paging(name, gpu, begun ? begun.mapped() : record.time, record.time, bytes);
  };
  const auto& [first, last, from, to] = record.migrate;
  const auto& [flags, agent, address] = record.fault_or_restore;
  switch (step) {
    case kMigrate:
    case kMigrated:
      return pair(kMigration, either_gpu(gpu_of_agent(to), gpu_of_agent(from)), first,
                  bytes_between(first, last));
    case kFault:
    case kFaulted:
      return pair(kPageFault, gpu_of_agent(agent), address);
    case kEvict:
      return pair(kEviction, gpu_of_agent(record.evicted), 0);
    case kRestore:
      // With the flag it is only put off.
      return flags & 1 ? void() : pair(kEviction, gpu_of_agent(agent), 0);
    case kUnmap:
      return add_paging(kUnmapping, gpu_of_agent(record.unmap.agent), record.time, record.time,
                        bytes_between(record.unmap.first, record.unmap.last));
    case kDropped:
      return count_lost(record.dropped);
  }
}

void on_paging_before_1(const abi::RecordStart& head) {
  if (head.size == abi::Paging04::kBytes) return add_whole_paging(*whole<abi::Paging04>(&head));
  if (const auto* record = whole<abi::Paging06>(&head)) add_half_of_paging(*record);
}

void on_migration(const abi::RecordStart& head) {
  if (const auto* record = whole<abi::Migration1>(&head)) {
    add_paging(kMigration, either_gpu(gpu_of_agent(record->to), gpu_of_agent(record->from)),
               record->start, record->end, bytes_between(record->first, record->last));
  }
}

template <const char* name>
void on_fault_or_eviction(const abi::RecordStart& head) {
  if (const auto* record = whole<abi::FaultOrEviction1>(&head)) {
    add_paging(name, gpu_of_agent(record->agent), record->start, record->end);
  }
}

void on_unmapping(const abi::RecordStart& head) {
  if (const auto* record = whole<abi::Unmap1>(&head)) {
    add_paging(kUnmapping, gpu_of_agent(record->agent), record->time, record->time,
               bytes_between(record->first, record->last));
  }
}

void on_dropped(const abi::RecordStart& head) {
  if (const auto* record = whole<abi::Dropped1>(&head)) count_lost(record->count);
}

// The SDK aborts the program if it cannot open the driver or make sense of one of its events. So it
// is asked only where pages move on demand, or by name.
bool wants_driver_events() {
  const char* on_demand = getenv("HSA_XNACK");
  const bool is_wanted = !settings().kinds.empty() || (on_demand && strcmp(on_demand, "1") == 0);
  return is_wanted && access("/dev/kfd", R_OK | W_OK) == 0;
}

}  // namespace

void trace_paging() {
  if (!settings().has_kind("paging")) return;
  collect("SCRATCH_MEMORY", on_scratch);
  if (!wants_driver_events()) return;
  collect("PAGE_MIGRATION", on_paging_before_1);
  collect("KFD_PAGE_MIGRATE", on_migration);
  collect("KFD_PAGE_FAULT", on_fault_or_eviction<kPageFault>);
  collect("KFD_QUEUE", on_fault_or_eviction<kEviction>);
  collect("KFD_EVENT_UNMAP_FROM_GPU", on_unmapping);
  collect("KFD_EVENT_DROPPED_EVENTS", on_dropped);
}

}  // namespace longpole::recorder::rocm

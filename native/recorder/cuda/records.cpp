#include "cuda/records.hpp"

#include <cstdio>

#include "cuda/source.hpp"

namespace longpole::recorder::cuda {
namespace {

// Beyond so many shapes, a kernel carries its own.
constexpr size_t kMostShapes = 1 << 15, kMostKernelNames = 1 << 16;
constexpr Time kClockStep = 2000;

// Spelled as PyTorch's profiler spells them, and in CUPTI's order.
constexpr const char* kDirections[] = {"",      " HtoD", " DtoH", " HtoA", " AtoH", " AtoA",
                                       " AtoD", " DtoA", " DtoD", " HtoH", " PtoP"};
constexpr const char* kMemories[] = {"Unknown", "Pageable", "Pinned",        "Device",
                                     "Array",   "Managed",  "Device Static", "Managed Static"};

template <size_t kSize>
std::string word_for(size_t code, const char* const (&words)[kSize]) {
  return words[code < kSize ? code : 0];
}

// Null for what does not hold the program up.
const char* overhead_name(CUpti_ActivityOverheadKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER:
      return "Driver Compiler";
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH:
      return "Buffer Flush";
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION:
      return "Instrumentation";
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE:
      return "Resource";
    case CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING:
      return "Runtime Triggered Module Loading";
    case CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING:
      return "Lazy Function Loading";
    case CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL:
      return "Command Buffer Full";
    case CUPTI_ACTIVITY_OVERHEAD_UVM_ACTIVITY_INIT:
      return "UVM Activity Init";
    default:
      return nullptr;
  }
}

template <class Record>
const Record& as(const CUpti_Activity& record) {
  return reinterpret_cast<const Record&>(record);
}

template <class Record>
void offer_work(clients::Offer& offer, const Record& record, const LateSpan& span) {
  if (!offer.is_heard()) return;
  clients::add_record(offer, {.subject = span.name->text,
                              .start = span.start,
                              .end = span.end,
                              .correlation = span.correlation,
                              .bytes = span.bytes,
                              .device = record.deviceId,
                              .stream = record.streamId,
                              .kernel_symbol = span.kind == Kind::KERNEL ? span.name->id : 0});
}

}  // namespace

// CUPTI keeps its own clock, so that a profiler that comes after us finds it as it expects. The
// two run at one rate, and their offset changes only if the date is set.
void Records::measure_clock_offset() {
  Time offset = 0, narrowest = kNever;
  for (int attempt = 0; attempt < 3; ++attempt) {
    uint64_t theirs = 0;
    const Time before = boot_time();
    cupti.cuptiGetTimestamp(&theirs);
    const Time width = boot_time() - before;
    if (width < narrowest)
      narrowest = width, offset = before + width / 2 - static_cast<Time>(theirs);
  }
  if (std::abs(offset - clock_offset_) > kClockStep + narrowest) clock_offset_ = offset;
}

void Records::write(uint8_t* buffer, size_t filled) {
  if (filled == 0) return;
  measure_clock_offset();
  for (CUpti_Activity* record = nullptr;
       cupti.cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    add(*record);
  }
  write_late(batch_);
  batch_.clear();
  batch_args_.clear();
}

void Records::add(const CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return add_kernel(as<KernelRecord>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      const auto& copy = as<CopyRecord>(record);
      return add_copy(copy,
                      copy.runtimeCorrelationId ? copy.runtimeCorrelationId : copy.correlationId);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return add_copy(as<PeerCopyRecord>(record), as<PeerCopyRecord>(record).correlationId);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return add_fill(as<FillRecord>(record));
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
      return add_overhead(as<OverheadRecord>(record));
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
      return add_paging(as<PagingRecord>(record));
    default:
      return;
  }
}

// Null if it is neither to be written nor offered.
template <class Record>
LateSpan* Records::add_work(const Record& record, Kind kind, uint32_t correlation,
                            clients::Offer& offer) {
  const bool is_kept = source_.filter.keeps(correlation);
  if ((!is_kept && !offer.is_heard()) || source_.calls.is_a_tools(correlation)) return nullptr;
  if (record.start == 0 || record.end < record.start) {
    if (is_kept) count_lost(1);
    return clients::count_lost(offer, 1), nullptr;
  }
  LateSpan& span = is_kept ? batch_.emplace_back() : only_offered_;
  span = {.track = is_kept ? source_.streams.track_of(record.deviceId, record.streamId) : 0,
          .kind = kind,
          .start = static_cast<Time>(record.start) + clock_offset_,
          .end = static_cast<Time>(record.end) + clock_offset_,
          .correlation = correlation,
          .node = source_.graphs.node_of(record.graphNodeId)};
  return &span;
}

// The same pointer comes for each run of a kernel, and may come for another once that is unloaded.
Name Records::kernel_name(const char* symbol) {
  if (!symbol) symbol = "(unnamed kernel)";
  if (kernel_names_.size() == kMostKernelNames) kernel_names_.clear();
  auto& [known_symbol, name] = kernel_names_[symbol];
  if (name && known_symbol == symbol) return name;
  known_symbol = symbol, name = demangled_name_of(symbol);
  // CUPTI tells of a kernel only when it has run.
  clients::notify(
      {.kind = LONGPOLE_KERNEL_SYMBOL, .domain = "cuda", .id = name->id, .name = symbol});
  return name;
}

void Records::add_kernel(const KernelRecord& record) {
  LateSpan* span = add_work(record, Kind::KERNEL, record.correlationId, clients::kernels);
  if (!span) return;
  span->name = kernel_name(record.name);
  offer_work(clients::kernels, record, *span);
  const LaunchShape s = {record.gridX,
                         record.gridY,
                         record.gridZ,
                         record.blockX,
                         record.blockY,
                         record.blockZ,
                         record.registersPerThread,
                         record.staticSharedMemory + record.dynamicSharedMemory};
  if (const auto known = shapes_.find(s); known != shapes_.end()) {
    span->shared_args = known->second;
    return;
  }
  char json[200];
  snprintf(json, sizeof json,
           R"({"grid":[%d,%d,%d],"block":[%d,%d,%d],"registers":%d,"shared_bytes":%d})", s[0], s[1],
           s[2], s[3], s[4], s[5], s[6], s[7]);
  if (shapes_.size() < kMostShapes) {
    span->shared_args = shapes_[s] = name_of(std::string_view(json));
  } else {
    span->args = batch_args_.emplace_back(json);
  }
}

template <class Record>
void Records::add_copy(const Record& record, uint32_t correlation) {
  LateSpan* span = add_work(record, Kind::COPY, correlation, clients::copies);
  if (!span) return;
  Name& name = copy_names_[record.copyKind << 16 | record.srcKind << 8 | record.dstKind];
  if (!name) {
    name = name_of("Memcpy" + word_for(record.copyKind, kDirections) + " (" +
                   word_for(record.srcKind, kMemories) + " -> " +
                   word_for(record.dstKind, kMemories) + ")");
  }
  span->name = name;
  span->bytes = record.bytes;
  offer_work(clients::copies, record, *span);
}

void Records::add_fill(const FillRecord& record) {
  LateSpan* span = add_work(record, Kind::FILL, record.correlationId, clients::fills);
  if (!span) return;
  span->name = name_of("Memset (" + word_for(record.memoryKind, kMemories) + ")");
  span->bytes = record.bytes;
  offer_work(clients::fills, record, *span);
}

// What CUPTI does on its own threads or ours holds nothing up.
void Records::add_overhead(const OverheadRecord& record) {
  const char* name = overhead_name(record.overheadKind);
  const Time start = static_cast<Time>(record.start) + clock_offset_;
  if (!name || record.objectKind != CUPTI_ACTIVITY_OBJECT_THREAD || record.start == 0 ||
      record.end < record.start || !source_.filter.keeps_at(start)) {
    return;
  }
  const auto track = source_.calls.track_of_thread(record.objectId.pt.threadId);
  if (!track) return;
  // Compiling and loading are the program's own costs, with or without a tracer.
  const bool is_programs =
      record.overheadKind == CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER ||
      record.overheadKind == CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING ||
      record.overheadKind == CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING;
  batch_.push_back({.track = *track,
                    .kind = is_programs ? Kind::API : Kind::OVERHEAD,
                    .name = name_of(name),
                    .start = start,
                    .end = static_cast<Time>(record.end) + clock_offset_});
}

void Records::add_paging(const PagingRecord& record) {
  LateSpan span{.kind = Kind::OP,
                .start = static_cast<Time>(record.start) + clock_offset_,
                .end = static_cast<Time>(record.end) + clock_offset_};
  if (record.start == 0 || !source_.filter.keeps_at(span.start)) return;
  const auto migrate = [&](const char* name, uint32_t device) {
    span.name = name_of(name);
    span.track = source_.streams.aside("page migration", device);
    span.bytes = record.value;
  };
  switch (record.counterKind) {
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
      migrate("page migration HtoD", record.dstId);
      break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
      migrate("page migration DtoH", record.srcId);
      break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
      migrate("page migration DtoD", record.dstId);
      break;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
      span.name = name_of("GPU page fault");
      span.track = source_.streams.aside("page faults", record.srcId);
      span.args = batch_args_.emplace_back(R"({"faults":)" + std::to_string(record.value) + "}");
      break;
    default:
      return;
  }
  batch_.push_back(span);
}

}  // namespace longpole::recorder::cuda

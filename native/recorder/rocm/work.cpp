#include "rocm/work.hpp"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "clients/clients.hpp"
#include "core/gate.hpp"
#include "rocm/calls.hpp"
#include "rocm/gpus.hpp"
#include "rocm/handles.hpp"
#include "rocm/kernels.hpp"
#include "rocm/process.hpp"
#include "rocm/sdk.hpp"

namespace longpole::recorder::rocm {
namespace {

// A queue's track needs a stream number that HIP's streams do not have.
constexpr int64_t kFirstQueueNumber = kCapturingStream + 2;

// By operation, and as rocprofv3 names them.
constexpr const char* kCopyNames[] = {"MEMORY_COPY", "MEMORY_COPY_HOST_TO_HOST",
                                      "MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST",
                                      "MEMORY_COPY_DEVICE_TO_DEVICE"};
constexpr const char* kCopyEngines[] = {"copies", "copies host to host", "copies host to device",
                                        "copies device to host", "copies device to device"};

struct Collected {
  std::vector<LateSpan> spans;
  std::vector<std::pair<clients::Offer*, clients::Finished>> offered;
  std::map<std::pair<int64_t, int64_t>, TrackId> streams;  // by stream, then GPU
  std::map<std::string, TrackId> others;
  std::set<int64_t> defined_gpus;

  TrackId add(const Track& track) {
    if (defined_gpus.insert(track.device).second) define_gpu(track.device);
    return add_track(track);
  }

  static std::string on_gpu(int64_t gpu, std::string_view name) {
    return (gpu == kUnknown ? "" : "GPU " + std::to_string(gpu) + " ") + std::string(name);
  }

  TrackId stream_track(int64_t gpu, int64_t stream) {
    const auto [found, is_new] = streams.try_emplace({stream, gpu});
    if (!is_new) return found->second;
    const bool is_queue = stream >= kFirstQueueNumber;
    const StreamFacts facts = facts_of_stream(stream);
    std::string name = on_gpu(gpu, is_queue ? "queue " + std::to_string(stream - kFirstQueueNumber)
                                            : "stream " + std::to_string(stream));
    if (!facts.name.empty()) name += " (" + facts.name + ")";
    return found->second = add({.name = name,
                                .device = gpu,
                                .stream = stream,
                                .is_default_stream = facts.is_legacy});
  }

  TrackId other_track(TrackType type, int64_t gpu, std::string_view name) {
    const auto [found, is_new] = others.try_emplace(on_gpu(gpu, name));
    if (is_new) found->second = add({.type = type, .name = found->first, .device = gpu});
    return found->second;
  }

  // A stream keeps to one GPU, whichever memory it copies.
  TrackId copy_track(int64_t gpu, int64_t stream, size_t direction) {
    if (stream == kUnknown) return other_track(TrackType::STREAM, gpu, kCopyEngines[direction]);
    const auto used = streams.lower_bound({stream, 0});
    return used != streams.end() && used->first.first == stream ? used->second
                                                                : stream_track(gpu, stream);
  }
};

template <class Record>
bool is_needed(const Record* record, const clients::Offer& offer) {
  if (!record) return clients::count_lost(offer, 1), false;
  const Origin origin = Origin::from(record->external);
  if (origin.is_a_tools || (origin.is_left_out && !offer.is_heard())) return false;
  if (record->start != 0 && record->end != 0) return true;
  // The SDK could not read the GPU's times.
  if (!origin.is_left_out) count_lost(1);
  return clients::count_lost(offer, 1), false;
}

void offer_work(clients::Offer& offer, const LateSpan& span, int64_t gpu, int64_t stream,
                uint64_t kernel_symbol = 0) {
  if (!offer.is_heard()) return;
  of_this_process<Collected>().offered.push_back({&offer,
                                                  {.subject = span.name->text,
                                                   .start = span.start,
                                                   .end = span.end,
                                                   .correlation = span.correlation,
                                                   .bytes = span.bytes,
                                                   .device = gpu,
                                                   .stream = stream,
                                                   .kernel_symbol = kernel_symbol}});
}

template <class Record>
LateSpan span_of(const Record& record, Kind kind) {
  const uint64_t call = Origin::from(record.external).correlation;
  return {.kind = kind,
          .start = Time(record.start),
          .end = Time(record.end),
          .correlation = int64_t(call ? call : record.correlation)};
}

// A captured call runs nothing of the program's, but the runtime may run something in it.
int64_t stream_of(uint64_t tag) {
  const int64_t stream = Origin::from(tag).stream();
  return stream == kCapturingStream ? kUnknown : stream;
}

void on_dispatch(const abi::RecordStart& head) {
  const auto* dispatch = whole<abi::Dispatch>(&head);
  if (!is_needed(dispatch, clients::kernels)) return;
  LateSpan span = span_of(*dispatch, Kind::KERNEL);
  describe_kernel(*dispatch, span);
  const int64_t gpu = std::max<int64_t>(gpu_of_agent(dispatch->agent), 0);
  const int64_t stream = stream_of(dispatch->external);
  offer_work(clients::kernels, span, gpu, stream, dispatch->kernel);
  if (Origin::from(dispatch->external).is_left_out) return;
  Collected& collected = of_this_process<Collected>();
  const int64_t queue = kFirstQueueNumber + int64_t(dispatch->queue & UINT32_MAX);
  span.track = collected.stream_track(gpu, stream == kUnknown ? queue : stream);
  collected.spans.push_back(span);
}

void on_copy(const abi::RecordStart& head) {
  const auto* copy = whole<abi::Copy>(&head);
  if (!is_needed(copy, clients::copies)) return;
  LateSpan span = span_of(*copy, Kind::COPY);
  const size_t direction = size_t(head.operation) < std::size(kCopyNames) ? head.operation : 0;
  const int64_t source = gpu_of_agent(copy->source), target = gpu_of_agent(copy->destination);
  const bool is_upload = head.operation == abi::kHostToDevice || source == kUnknown;
  const int64_t gpu = std::max<int64_t>(is_upload ? target : source, 0);
  span.name = name_of(kCopyNames[direction]);
  span.bytes = int64_t(copy->bytes);
  offer_work(clients::copies, span, gpu, stream_of(copy->external));
  if (Origin::from(copy->external).is_left_out) return;
  Collected& collected = of_this_process<Collected>();
  span.track = collected.copy_track(gpu, stream_of(copy->external), direction);
  collected.spans.push_back(span);
}

}  // namespace

void trace_work() {
  if (settings().has_kind("kernel")) collect("KERNEL_DISPATCH", on_dispatch);
  if (settings().has_kind("copy")) collect("MEMORY_COPY", on_copy);
}

void collect_aside(std::string_view track, int64_t gpu, std::string_view name, Time start, Time end,
                   int64_t bytes) {
  // These belong to no launch, so their time decides.
  if (!is_recording() && start >= gate.closed_at()) return;
  Collected& collected = of_this_process<Collected>();
  collected.spans.push_back({.track = collected.other_track(TrackType::ASIDE, gpu, track),
                             .kind = Kind::OP,
                             .name = name_of(name),
                             .start = start,
                             .end = end,
                             .bytes = bytes});
}

void write_collected_spans(Time since) {
  std::vector<LateSpan>& spans = of_this_process<Collected>().spans;
  std::erase_if(spans, [&](const LateSpan& span) { return span.end < since; });
  if (!spans.empty()) write_late(spans);
  spans.clear();
  for (const auto& [offer, work] : std::exchange(of_this_process<Collected>().offered, {})) {
    if (work.end >= since) clients::add_record(*offer, work);
  }
}

}  // namespace longpole::recorder::rocm

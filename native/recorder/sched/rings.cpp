#include "sched/rings.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "core/files.hpp"

namespace longpole::recorder::sched {
namespace {

// Half of the usual limit on a process's locked memory, and what any user may lock for each CPU.
constexpr size_t kAllRingsBytes = 4 << 20, kMostRingBytes = 512 << 10;
constexpr uint64_t kFormatLost = 1 << 4;  // from Linux 6.0
constexpr uint16_t kSwitchOutPreempt = 1 << 14;
constexpr uint8_t kInterruptFlags = 0x08 | 0x10 | 0x40;
// Where a sample has its address, thread and time, and then a tracepoint's fields.
constexpr size_t kAddressAt = 8, kThreadAt = 16, kTimeAt = 24, kRawSizeAt = 32, kRawAt = 36;
constexpr size_t kTrailerBytes = 16, kNameBytes = 16;

template <class Value>
Value field(const std::string& record, size_t at) {
  Value value = 0;
  if (at + sizeof value <= record.size()) memcpy(&value, &record[at], sizeof value);
  return value;
}

std::string text_at(const std::string& record, size_t at, size_t most = SIZE_MAX) {
  if (at >= record.size()) return {};
  return {&record[at], strnlen(&record[at], std::min(most, record.size() - at))};
}

perf_event_attr event_of(uint32_t type, uint64_t config, uint64_t period) {
  perf_event_attr attributes = {.type = type, .size = sizeof attributes, .config = config};
  attributes.sample_period = period;
  attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
  attributes.disabled = attributes.enable_on_exec = attributes.inherit = 1;
  attributes.sample_id_all = attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;  // tracepoints refuse the boot clock
  // This is what makes an event free for any user.
  attributes.exclude_kernel = attributes.exclude_hv = type == PERF_TYPE_SOFTWARE;
  return attributes;
}

}  // namespace

Rings::~Rings() { close_rings(); }

void Rings::close_rings() {
  for (const Ring& ring : rings_) {
    if (ring.page) munmap(ring.page, page_bytes() + ring_bytes_);
  }
  for (const int file : files_) close(file);
  rings_.clear(), files_.clear();
}

int Rings::open_event(perf_event_attr attributes, int cpu) {
  for (;; counts_loss_ = false) {
    attributes.read_format = counts_loss_ ? kFormatLost : 0;
    const int file =
        syscall(SYS_perf_event_open, &attributes, request_.pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (file >= 0) files_.push_back(file);
    if (file >= 0 || errno != EINVAL || !counts_loss_ || !files_.empty()) return file;
  }
}

// Gives ENOBUFS if that much memory may not be locked.
int Rings::open_rings(size_t bytes) {
  perf_event_attr attributes = event_of(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, 1);
  attributes.context_switch = attributes.task = attributes.comm = attributes.comm_exec = 1;
  attributes.mmap = request_.sample_period > 0;
  attributes.watermark = 1, attributes.wakeup_watermark = bytes / 4;
  ring_bytes_ = bytes;
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    const int file = open_event(attributes, cpu);
    if (file < 0 && errno == ENODEV) continue;  // it is offline
    if (file < 0) return errno;
    void* page = mmap(nullptr, page_bytes() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED) return errno == EPERM || errno == ENOMEM ? ENOBUFS : errno;
    rings_.push_back({cpu, file, static_cast<perf_event_mmap_page*>(page)});
  }
  return rings_.empty() ? ENODEV : 0;
}

int Rings::add_to_rings(const perf_event_attr& attributes, const char* filter) {
  for (const Ring& ring : rings_) {
    const int file = open_event(attributes, ring.cpu);
    if (file < 0 || ioctl(file, PERF_EVENT_IOC_SET_OUTPUT, ring.file) != 0) return errno;
    if (filter) ioctl(file, PERF_EVENT_IOC_SET_FILTER, filter);
  }
  return 0;
}

int Rings::open() {
  const size_t share = std::min(kAllRingsBytes / sysconf(_SC_NPROCESSORS_CONF), kMostRingBytes);
  size_t bytes = std::bit_floor(request_.buffer_bytes ? size_t(request_.buffer_bytes) : share);
  int error;
  while ((error = open_rings(std::max(bytes, page_bytes()))) == ENOBUFS && bytes > page_bytes()) {
    close_rings();
    bytes /= 2;
  }
  if (!error && request_.sample_period > 0) {
    error =
        add_to_rings(event_of(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, request_.sample_period));
  }
  if (!error && request_.waking_id &&
      add_to_rings(event_of(PERF_TYPE_TRACEPOINT, request_.waking_id, 1)) == 0) {
    // The states of a thread that could have gone on.
    add_to_rings(event_of(PERF_TYPE_TRACEPOINT, request_.switch_id, 1),
                 "prev_state == 0 || prev_state >= 256");
  }
  return error;
}

void Rings::wait(int bell, Time most) {
  std::vector<pollfd> files;
  for (const Ring& ring : rings_) files.push_back({ring.has_hung_up ? -1 : ring.file, POLLIN});
  files.push_back({bell, POLLIN});
  poll(files.data(), files.size(), most / kMillisecond);
  for (size_t at = 0; at < rings_.size(); ++at) {
    rings_[at].has_hung_up |= (files[at].revents & ~POLLIN) != 0;
  }
}

void Rings::drain(std::vector<Event>& events) {
  const Time offset = clock_.offset();
  const size_t known = events.size();
  for (const Ring& ring : rings_) {
    const char* data = reinterpret_cast<const char*>(ring.page) + page_bytes();
    const uint64_t head = __atomic_load_n(&ring.page->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t tail = ring.page->data_tail; tail < head; tail += record_.size()) {
      const size_t at = tail % ring_bytes_;
      const size_t size = reinterpret_cast<const perf_event_header*>(data + at)->size;
      if (size < sizeof(perf_event_header) + kTrailerBytes) break;
      record_.assign(data + at, std::min(size, ring_bytes_ - at));
      record_.append(data, size - record_.size());
      decode(ring, events);
    }
    __atomic_store_n(&ring.page->data_tail, head, __ATOMIC_RELEASE);
  }
  for (size_t at = known; at < events.size(); ++at) events[at].time += offset;
}

void Rings::decode(const Ring& ring, std::vector<Event>& events) {
  const size_t trailer = record_.size() - kTrailerBytes;
  const auto misc = field<uint16_t>(record_, offsetof(perf_event_header, misc));
  Event event{.time = field<Time>(record_, trailer + 8), .cpu = uint16_t(ring.cpu)};
  event.pid = field<int32_t>(record_, 8), event.tid = field<int32_t>(record_, 12);
  switch (const auto type = field<uint32_t>(record_, 0)) {
    case PERF_RECORD_SWITCH:
      event.type = !(misc & PERF_RECORD_MISC_SWITCH_OUT) ? Event::SWITCH_IN
                   : misc & kSwitchOutPreempt            ? Event::PREEMPTION
                                                         : Event::BLOCK;
      break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      event.tid = field<int32_t>(record_, 16), event.other = field<int32_t>(record_, 20);
      event.type = type == PERF_RECORD_FORK ? Event::FORK : Event::EXIT;
      if (type == PERF_RECORD_EXIT) {
        events.push_back({event.time - kExitNotice, Event::EXITING, 0, event.pid, event.tid});
      }
      break;
    case PERF_RECORD_COMM:
      event.type = misc & PERF_RECORD_MISC_COMM_EXEC ? Event::EXEC : Event::RENAME;
      event.text = text_at(record_, 16, kNameBytes);
      break;
    case PERF_RECORD_MMAP:
      event.type = Event::MAP, event.text = text_at(record_, 40);
      event.address = field<uint64_t>(record_, 16), event.size = field<uint64_t>(record_, 24);
      event.offset = field<uint64_t>(record_, 32);
      break;
    case PERF_RECORD_LOST:
      event.type = Event::LOSS;
      reported_loss_ += field<uint64_t>(record_, 16);
      break;
    case PERF_RECORD_SAMPLE:
      decode_sample(event);
      break;
    default:
      return;
  }
  events.push_back(std::move(event));
}

void Rings::decode_sample(Event& event) const {
  event.type = Event::SAMPLE, event.time = field<Time>(record_, kTimeAt);
  event.pid = field<int32_t>(record_, kThreadAt);
  event.tid = field<int32_t>(record_, kThreadAt + 4);
  event.address = field<uint64_t>(record_, kAddressAt);
  if (field<uint32_t>(record_, kRawSizeAt) <= sizeof(uint32_t)) return;
  if (field<uint16_t>(record_, kRawAt) == request_.waking_id) {
    const bool is_interrupt = field<uint8_t>(record_, kRawAt + 2) & kInterruptFlags;
    event.type = is_interrupt ? Event::INTERRUPT_WAKING : Event::WAKING;
    event.other = field<int32_t>(record_, kRawAt + request_.woken_at);
  } else {
    event.type = Event::DISPLACED;
    event.other = field<int32_t>(record_, kRawAt + request_.next_tid_at);
    event.text = text_at(record_, kRawAt + request_.next_name_at, kNameBytes);
  }
}

// A buffer tells of its loss only with its next record, and there may be none.
uint64_t Rings::lost() const {
  uint64_t counted = 0;
  for (const int file : files_) {
    uint64_t values[2] = {};
    if (counts_loss_ && read(file, values, sizeof values) == sizeof values) counted += values[1];
  }
  return std::max(counted, reported_loss_);
}

}  // namespace longpole::recorder::sched

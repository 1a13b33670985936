#include "sched/trace.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/metadata_head.hpp"

namespace longpole::recorder::sched {
namespace {

constexpr int kFilesAFlight = 4;

constexpr std::string_view kStream = R"(
typealias integer { size = 64; align = 8; signed = 0; map = clock.boot.value; } := time64;
typealias enum : u8 { none, thread, likely_thread, name, outsider } := other_type;

stream {
	id = 0;
	packet.context := struct { u32 packet_size; u32 content_size; u32 unused; };
	event.header := struct { time64 timestamp; u8 id; };
};

)";

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  std::string plain = name;
  std::erase_if(plain, [](char letter) { return letter == '"' || letter == '\\' || letter < ' '; });
  return plain;
}

std::string metadata(Time boot_at_epoch, Time keep_last) {
  const std::string environment = "\tscheduler = 1;\n\thostname = \"" + host_name() + "\";\n";
  std::string text = metadata_head(environment, boot_at_epoch, keep_last);
  text += kStream;
  const auto declare = [&](int id, std::initializer_list<const char*> names, const char* fields) {
    for (const char* name : names) {
      text += std::string("event { name = \"") + name +
              "\"; stream_id = 0; id = " + std::to_string(id++) + "; fields := struct { " + fields +
              " }; };\n";
    }
  };
  declare(int(State::BLOCKED), {"blocked", "runnable", "running", "sample"},
          "other_type other_is; u16 cpu; u32 thread; u32 other; u32 ago; u64 duration;");
  declare(int(Definition::PROCESS), {"process", "thread", "name", "loss", "failure"},
          "u32 number; u32 owner; u64 value; string text;");
  return text;
}

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

Trace::~Trace() { close(definitions_), close(intervals_); }

bool Trace::make_folder() {
  std::string host = host_name();
  for (char& letter : host) {
    if (!isalnum(static_cast<unsigned char>(letter)) && letter != '-') letter = '_';
  }
  const std::string base = output_ + "/" + host + "-sched-" + std::to_string(getpid());
  for (int number = 1;; ++number) {
    folder_ = number == 1 ? base : base + "-" + std::to_string(number);
    if (mkdir(folder_.c_str(), 0777) == 0) break;
    if (errno != EEXIST) return false;
  }
  if (write_whole_file(folder_, "metadata", metadata(boot_at_epoch_, keep_last_))) return true;
  rmdir(folder_.c_str());
  return false;
}

bool Trace::append(File& file, std::string_view event) {
  auto* packet = reinterpret_cast<PacketHeader*>(file.buffer.bytes);
  if (!packet || packet->content_bits / 8 + event.size() > file.buffer.size) {
    if (has_failed_ || (folder_.empty() && !make_folder())) return has_failed_ = true, false;
    const size_t size = std::min<size_t>(file.size, file.most_buffer_bytes);
    const Mapping next =
        append_packet(folder_ + "/" + file.name, file.size,
                      std::max(size, sizeof *packet + event.size()), PacketHeader{});
    if (!next) return has_failed_ = true, false;
    file.buffer.unmap();
    file.buffer = next, file.size += next.size;
    packet = reinterpret_cast<PacketHeader*>(next.bytes);
  }
  memcpy(file.buffer.bytes + packet->content_bits / 8, event.data(), event.size());
  commit(packet->content_bits, packet->content_bits + 8 * event.size());
  return true;
}

// The unused rest of the buffer becomes a packet, and is then cut off.
void Trace::close(File& file) {
  auto* packet = reinterpret_cast<PacketHeader*>(file.buffer.bytes);
  const size_t used = packet ? (packet->content_bits / 8 + 3) & ~size_t{3} : 0;
  if (packet && used + sizeof *packet <= file.buffer.size) {
    new (file.buffer.bytes + used)
        PacketHeader{.packet_bits = uint32_t(8 * (file.buffer.size - used))};
    commit(packet->packet_bits, 8 * used);
    [[maybe_unused]] const int status =
        truncate((folder_ + "/" + file.name).c_str(), file.buffer.offset + used);
  }
  file.buffer.unmap();
  file.size = 0;
}

void Trace::define(Time time, Definition what, uint32_t number, uint32_t owner, int64_t value,
                   std::string_view text) {
  if (has_failed_ && what != Definition::FAILURE) return;
  std::string event;
  for (const auto part :
       {bytes_of(time), bytes_of(what), bytes_of(number), bytes_of(owner), bytes_of(value), text}) {
    event += part;
  }
  append(definitions_, event += '\0');
}

void Trace::add(const Interval& interval) {
  if (has_failed_) return;
  if (keep_last_ > 0 && interval.timestamp >= next_file_at_) forget_before(interval.timestamp);
  if (append(intervals_, bytes_of(interval))) return;
  define(interval.timestamp, Definition::FAILURE, 0, 0, errno, "");
}

void Trace::forget_before(Time time) {
  next_file_at_ = time + std::max(keep_last_ / kFilesAFlight, kMillisecond);
  if (!intervals_.buffer) return;
  close(intervals_);
  closed_files_.emplace_back(folder_ + "/" + intervals_.name, time);
  intervals_.name = "intervals-" + std::to_string(++files_);
  for (; closed_files_[0].second < time - keep_last_; closed_files_.pop_front()) {
    unlink(closed_files_[0].first.c_str());
  }
}

}  // namespace longpole::recorder::sched

#include "core/stream.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

// Half of what a compact header's time can span.
constexpr Time kCompactReach = Time{1} << 31;
constexpr int kFilesAFlight = 4;

}  // namespace

Stream::Stream(Recording& recording, std::string name, Policy policy)
    : recording_(recording), name_(std::move(name)), policy_(policy) {
  recording.add_stream(*this);
}

uint8_t* Stream::start_event_slowly(EventId id, Time time, size_t size) {
  const Unseen unseen;
  if (time >= next_file_at_) close();
  const size_t least = kExtendedHeaderBytes + size;
  if (least > static_cast<size_t>(end() - cursor_) && !take_next_buffer(least)) {
    recording_.status.count_lost(policy_.counts_loss);
    return nullptr;
  }
  if (limit_ != end() && cursor_ + least > limit_) {
    limit_ = end();
    wants_spare_ = true;
    ask_helper();
  }
  if (next_file_at_ == kNever && policy_.may_forget && settings().keep_last > 0) {
    next_file_at_ = time + std::max(settings().keep_last / kFilesAFlight, kMillisecond);
  }
  deadline_ = std::min(time + kCompactReach, next_file_at_);
  uint8_t* at = cursor_;
  put(at, kExtendedHeader), put(at, static_cast<uint32_t>(id)), put(at, time);
  return at;
}

bool Stream::take_next_buffer(size_t least) {
  least += sizeof(PacketHeader);
  Mapping next = spare_.take();
  if (!next && recording_.status.has_failed()) return false;
  if (!next && policy_.may_drop && buffer_ && least <= settings().buffer_bytes) {
    if (!wants_spare_.exchange(true)) ask_helper();
    return false;
  }
  if (next.size < least) {
    // Either the helper is at it now, or doing its work is the quickest way to wait.
    const std::lock_guard lock(file_mutex_);
    if (!next) next = spare_.take();
    if (next.size < least) {
      next.unmap();
      spare_.take().unmap();
      wants_spare_ = false;
      next = extend(least);
      if (!next) return false;
    }
  }
  spent_.is_full() ? buffer_.unmap() : spent_.give(buffer_);
  buffer_ = next;
  packet_ = reinterpret_cast<PacketHeader*>(buffer_.bytes);
  packet_->track = track_;
  cursor_ = buffer_.bytes + sizeof(PacketHeader);
  limit_ =
      buffer_.bytes + std::min(buffer_.size * settings().watermark_percent / 100, buffer_.size - 1);
  return true;
}

// Buffers start small and grow with the file, so that a quiet thread costs little.
Mapping Stream::extend(size_t least) {
  if (recording_.status.has_failed()) return {};
  const bool is_new = file_size_ == 0;
  if (is_new)
    path_ = recording_.folder + "/" + name_ + (files_ ? "-" + std::to_string(files_) : "");
  const size_t most = settings().buffer_bytes;
  const size_t size = policy_.may_drop ? most : std::min<size_t>(2 * file_size_, most);
  const Mapping mapping = append_packet(path_, file_size_, std::max(size, least), PacketHeader{});
  if (!mapping) recording_.fail(path_, errno);
  if (mapping && is_new) ++files_, recording_.status.count_files(1);
  file_size_ += mapping.size;
  return mapping;
}

void Stream::ask_helper() {
  if (!is_queued_.exchange(true)) recording_.helper.ask_for(*this);
}

void Stream::serve() {
  is_queued_ = false;
  std::vector<std::string> outdated;
  {
    const std::lock_guard lock(file_mutex_);
    if (wants_spare_ && !spare_.is_full()) {
      const Mapping made = extend(0);
      wants_spare_ = false;
      if (made) spare_.give(made);
    }
    for (; !closed_files_.empty() && closed_files_[0].second < now() - settings().keep_last;
         closed_files_.pop_front()) {
      outdated.push_back(std::move(closed_files_[0].first));
    }
  }
  spent_.take().unmap();
  recording_.status.count_files(-static_cast<int>(outdated.size()));
  for (const std::string& path : outdated) unlink(path.c_str());
}

// Ends the packet at its content, and makes the rest of the buffer an empty one if there is room.
PacketHeader* Stream::split_packet() {
  const size_t used = cursor_ - reinterpret_cast<uint8_t*>(packet_);
  const size_t size = (used + alignof(PacketHeader) - 1) & ~(alignof(PacketHeader) - 1);
  const size_t rest = packet_->packet_bits / 8 - size;
  if (rest < sizeof(PacketHeader)) return nullptr;
  auto* const next = new (reinterpret_cast<uint8_t*>(packet_) + size)
      PacketHeader{.packet_bits = static_cast<uint32_t>(8 * rest), .track = track_};
  commit(packet_->packet_bits, 8 * size);
  return next;
}

void Stream::set_track(int32_t track) {
  track_ = track;
  deadline_ = 0;
  if (!buffer_ || cursor_ == end()) return;
  PacketHeader* const next = split_packet();
  if (next) packet_ = next;
  cursor_ = next ? reinterpret_cast<uint8_t*>(next + 1) : end();
}

void Stream::close() {
  next_file_at_ = kNever;
  deadline_ = 0;
  if (!buffer_) return;
  const Locked locked(file_mutex_);
  const auto* rest = cursor_ == end() ? nullptr : reinterpret_cast<uint8_t*>(split_packet());
  const uint64_t size = buffer_.offset + (rest ? rest - buffer_.bytes : buffer_.size);
  wants_spare_ = false;
  spare_.take().unmap();
  buffer_.unmap();
  cursor_ = limit_ = nullptr;
  // If this fails, the file only ends with empty packets.
  [[maybe_unused]] const int status = truncate(path_.c_str(), size);
  file_size_ = 0;
  if (policy_.may_forget && settings().keep_last > 0) {
    closed_files_.emplace_back(path_, last_time());
    ask_helper();
  }
}

void Stream::sync() {
  const Uninterrupted uninterrupted;
  std::unique_lock lock(file_mutex_);
  const int file = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  lock.unlock();
  if (file < 0) return;
  fdatasync(file);
  ::close(file);
}

}  // namespace longpole::recorder

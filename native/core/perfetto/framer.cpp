#include "perfetto/framer.hpp"

#include "perfetto/schema.hpp"
#include "protobuf/wire.hpp"

namespace longpole::perfetto {
namespace {

using protobuf::Field, protobuf::WireType;

constexpr char kPacketTag = 0x0A;
// These keep a search linear. Compressed packets, the largest in common use, stay under 512 KiB.
constexpr size_t kMostFoundBytes = 1 << 20;
constexpr int kMostFoundFields = 32;

enum class Frame { WHOLE, SHORT, BROKEN };

// On WHOLE, takes the packet off `rest`. On SHORT, `packet` is what there is of it.
Frame take_frame(std::string_view& rest, size_t most_bytes, std::string_view& packet) {
  if (rest[0] != kPacketTag) return Frame::BROKEN;
  std::string_view after = rest.substr(1);
  uint64_t size;
  packet = {};
  if (!take_varint(after, size)) return after.size() < 10 ? Frame::SHORT : Frame::BROKEN;
  if (size > most_bytes) return Frame::BROKEN;
  packet = after.substr(0, size);
  if (size > after.size()) return Frame::SHORT;
  rest = after.substr(size);
  return Frame::WHOLE;
}

bool is_compressed(uint32_t number, std::string_view content) {
  if (number == packet::kZstdPackets) return content.starts_with("\x28\xB5\x2F\xFD");
  if (number != packet::kDeflatedPackets || content.size() < 2) return false;
  const unsigned header = static_cast<uint8_t>(content[0]) << 8 | static_cast<uint8_t>(content[1]);
  return header == 0x1F8B || ((header & 0x8F00) == 0x0800 && header % 31 == 0);
}

// Whether these bytes, which may be anything, have the marks of a packet.
bool is_convincing(std::string_view bytes) {
  bool has_stamp = false, has_content = false, is_typical = false;
  int fields = 0;
  for (Field field; !bytes.empty();) {
    if (++fields > kMostFoundFields || !protobuf::take_field(bytes, field)) return false;
    const bool is_message = field.type == WireType::BYTES;
    const auto starts_with_field = [&](char tag) {
      return field.bytes.starts_with(tag) && field.value < 4096 &&
             protobuf::is_well_formed(field.bytes);
    };
    switch (field.number) {
      case packet::kSequenceId:
      case packet::kTimestamp:
      case 3:  // the writer's user id; an XLA plane has its lines here
        if (field.type != WireType::VARINT) return false;
        has_stamp |= field.number != 3;
        break;
      case packet::kTrackDescriptor:
        is_typical |= starts_with_field(0x08);
        break;
      case packet::kClockSnapshot:
        is_typical |= starts_with_field(kPacketTag);
        break;
      default:
        is_typical |= is_compressed(field.number, field.bytes);
    }
    has_content |= is_message;
  }
  return is_typical || (has_stamp && has_content);
}

bool is_text(std::string_view bytes) {
  for (const char c : bytes) {
    if (c >= 0 && c < ' ' && c != '\t' && c != '\n' && c != '\r' && c != '\x1B') return false;
  }
  return true;
}

bool starts_compressed(std::string_view packet) {
  for (Field field; protobuf::take_head(packet, field);) {
    if (field.type == WireType::BYTES) return is_compressed(field.number, packet);
  }
  return false;
}

// An event or a track, which other formats are unlikely to have by chance.
bool has_track_data(std::string_view bytes) {
  for (Field field; !bytes.empty() && protobuf::take_field(bytes, field);) {
    if (field.number == packet::kTrackEvent || field.number == packet::kTrackDescriptor) {
      return field.type == WireType::BYTES && protobuf::is_well_formed(field.bytes);
    }
  }
  return false;
}

}  // namespace

void Framer::feed(std::string_view bytes) {
  buffer_.erase(0, at_);
  at_ = 0;
  buffer_ += bytes;
}

std::optional<std::string_view> Framer::next() {
  while (at_ < buffer_.size()) {
    if (is_searching_ && !find_packet()) break;
    std::string_view rest = std::string_view(buffer_).substr(at_), packet;
    // Omnitrace leaves one zero between two packets, and loses nothing by it.
    if (rest[0] == '\0') {
      if (rest.size() == 1 && !has_ended_) break;
      if (rest.size() == 1 || rest[1] == kPacketTag) {
        ++at_;
        continue;
      }
    }
    const Frame frame = take_frame(rest, kMostPacketBytes, packet);
    if (frame == Frame::SHORT && !has_ended_) break;
    if (frame == Frame::WHOLE && protobuf::is_well_formed(packet)) {
      at_ = buffer_.size() - rest.size();
      return packet;
    }
    is_searching_ = true;
    was_short_ = frame == Frame::SHORT;
    damaged_stretches_ += !was_short_;
    ++at_;
  }
  return std::nullopt;
}

bool Framer::find_packet() {
  for (; (at_ = buffer_.find(kPacketTag, at_)) != buffer_.npos; ++at_) {
    std::string_view rest = std::string_view(buffer_).substr(at_), packet;
    const Frame frame = take_frame(rest, kMostFoundBytes, packet);
    if (!has_ended_ && (frame == Frame::SHORT || rest.empty())) return false;
    if (frame == Frame::WHOLE && (rest.empty() || rest[0] == kPacketTag) && is_convincing(packet)) {
      damaged_stretches_ += was_short_;
      is_searching_ = was_short_ = false;
      return true;
    }
  }
  at_ = buffer_.size();
  return false;
}

bool is_trace(std::string_view head) {
  if (!head.starts_with(kPacketTag) || is_text(head)) return false;
  for (std::string_view rest = head, packet; !rest.empty();) {
    const Frame frame = take_frame(rest, Framer::kMostPacketBytes, packet);
    if (frame == Frame::SHORT && starts_compressed(packet)) return true;
    if (frame != Frame::WHOLE || !protobuf::is_well_formed(packet)) break;
    if (is_convincing(packet) && (rest.empty() || rest[0] == kPacketTag)) return true;
  }
  // The first packets may be damaged.
  Framer framer;
  framer.feed(head);
  framer.end();
  int found = 0;
  while (const auto packet = framer.next())
    found += is_convincing(*packet) && has_track_data(*packet);
  return found >= 4;
}

}  // namespace longpole::perfetto

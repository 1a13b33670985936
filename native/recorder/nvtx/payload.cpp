#include "nvtx/payload.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "nvtx/nccl.hpp"
#include "nvtx/schema.hpp"

namespace longpole::recorder::nvtx {
namespace {

constexpr size_t kMostElements = 64, kMostValues = 1024, kLongestString = 1024;
constexpr int kDeepest = 16;
constexpr size_t kLost = SIZE_MAX;  // an offset that is not known
constexpr uint64_t kRelative =
    NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE;

struct Value {
  std::string json;  // empty if it has none
  size_t end = kLost;
  uint64_t bits = 0;
  std::string text;
};

size_t advanced(size_t offset, size_t count, size_t size) {
  size_t bytes;
  const bool overflows =
      __builtin_mul_overflow(count, size, &bytes) || __builtin_add_overflow(offset, bytes, &offset);
  return overflows ? kLost : offset;
}

size_t aligned(size_t offset, size_t base, size_t alignment) {
  return advanced(offset, (alignment - (offset - base) % alignment) % alignment, 1);
}

Value text_value(std::string text, size_t end) { return {quoted(text), end, 0, text}; }

std::string label_of(const Schema& enumeration, uint64_t value) {
  std::string flags;
  uint64_t unnamed = value;
  for (const Schema::Label& label : enumeration.labels) {
    if (label.value == value) return quoted(label.name);
    if (!label.is_flag || !label.value || (value & label.value) != label.value) continue;
    flags += (flags.empty() ? "" : "|") + label.name;
    unnamed &= ~label.value;
  }
  return flags.empty() || unnamed ? number(value) : quoted(flags);
}

class PayloadReader {
 public:
  PayloadReader(const Domain& domain, const nvtxPayloadData_t& payload, Description& description)
      : domain_(domain),
        bytes_(static_cast<const char*>(payload.payload)),
        size_(payload.size),
        description_(description) {}

  void read(const Type& type) {
    if (type.schema && !type.schema->is_enumeration) {
      read_fields(*type.schema, 0, description_.args);
      return;
    }
    const Value value = type.form == Type::STRING ? read_string(type, 0, size_ / type.size, false)
                                                  : read_value(type, 0);
    if (!value.json.empty()) description_.args.add("payload", value.json);
  }

 private:
  bool holds(size_t offset, size_t size) const {
    return offset != kLost && offset <= size_ && size <= size_ - offset;
  }

  template <class Number>
  Number load(size_t offset, size_t size = sizeof(Number)) const {
    Number value{};
    std::memcpy(&value, bytes_ + offset, size);
    return value;
  }

  // Gives the offset after them.
  size_t read_fields(const Schema& schema, size_t base, JsonObject& object) {
    if (depth_ == kDeepest) return kLost;
    ++depth_;
    std::vector<uint64_t> earlier;
    size_t offset = base;
    for (const Schema::Field& field : schema.fields) {
      const Type type = type_of(domain_, field.type);
      const size_t alignment = std::min(alignment_of(field, type), schema.most_alignment);
      offset = field.offset ? advanced(base, field.offset, 1) : aligned(offset, base, alignment);
      const Value value = read_field(field, type, offset, earlier);
      earlier.push_back(value.bits);
      offset = value.end;
      if (!value.json.empty()) add(field, value, object);
    }
    --depth_;
    return schema.size ? advanced(base, schema.size, 1) : aligned(offset, base, schema.alignment);
  }

  void add(const Schema::Field& field, const Value& value, JsonObject& object) {
    if (field.flags & NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE && !value.text.empty()) {
      description_.name = name_of(value.text);
    } else if (domain_.is_nccl && field.key.ends_with(kCommunicatorKey)) {
      // As NCCL's log has it. Few readers of JSON keep all 64 bits of a number.
      const std::string hash = hexadecimal(value.bits);
      if (value.bits && field.key == kCommunicatorKey) description_.communicator = name_of(hash);
      object.add(field.key, quoted(hash));
    } else if (!(field.flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE)) {
      object.add(field.key, value.json);
    }
  }

  Value read_field(const Schema::Field& field, const Type& type, size_t offset,
                   std::span<const uint64_t> earlier) {
    if (field.flags & kRelative || !holds(offset, 0)) return {};
    const uint64_t shape = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_TYPE(field.flags);
    const bool is_counted = shape == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX;
    const bool is_terminated = shape == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED;
    if (is_counted && field.length >= earlier.size()) return {};
    const size_t count = is_counted ? earlier[field.length] : field.length;

    if (is_pointer(field, type)) {
      Value address = read_value({Type::ADDRESS, sizeof(void*)}, offset);
      if (type.form != Type::STRING || !address.bits) return address;
      const size_t most = is_counted || count ? std::min(count, kLongestString) : kLongestString;
      return text_value(utf8(load<const void*>(offset), type.size, most), address.end);
    }
    if (field.flags & NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX) return {};
    if (type.form == Type::STRING) {
      return is_terminated && count ? Value{} : read_string(type, offset, count, is_terminated);
    }
    if (is_terminated) return read_terminated_array(type, offset);
    return shape ? read_array(type, offset, count) : read_value(type, offset);
  }

  // The number of elements before one that is all zero.
  size_t count_to_zero(const Type& type, size_t offset) const {
    size_t count = 0;
    for (; holds(offset, type.size); offset += type.size, ++count) {
      const char* element = bytes_ + offset;
      if (std::all_of(element, element + type.size, [](char byte) { return byte == 0; })) break;
    }
    return count;
  }

  Value read_string(const Type& type, size_t offset, size_t count, bool is_terminated) const {
    if (is_terminated) count = count_to_zero(type, offset);
    const size_t most = std::min({count, kLongestString, (size_ - offset) / type.size});
    return text_value(utf8(bytes_ + offset, type.size, most),
                      advanced(offset, count + is_terminated, type.size));
  }

  Value read_terminated_array(const Type& type, size_t offset) {
    if (type.size == 0) return {};
    Value array = read_array(type, offset, count_to_zero(type, offset));
    array.end = advanced(array.end, 1, type.size);
    return array;
  }

  Value read_array(const Type& type, size_t offset, size_t count) {
    std::string json;
    size_t done = 0;
    for (; done < std::min(count, kMostElements); ++done) {
      const Value element = read_value(type, offset);
      if (element.json.empty()) break;
      (json += done ? "," : "") += element.json;
      offset = element.end;
    }
    if (done == count) return {'[' + json + ']', offset};
    const size_t end = type.size ? advanced(offset, count - done, type.size) : kLost;
    return {done ? '[' + json + R"(,"..."])" : "", end};
  }

  Value read_value(const Type& type, size_t offset) {
    if (type.form == Type::UNKNOWN || ++values_ > kMostValues) return {};
    if (type.schema && !type.schema->is_enumeration) {
      JsonObject object;
      const size_t end = read_fields(*type.schema, offset, object);
      // NVTX's Python package wraps each number in a schema of one field.
      const bool is_wrapper = type.schema->fields.size() == 1;
      return {is_wrapper || object.empty() ? object.last_value() : object.text(), end};
    }
    if (!holds(offset, type.size)) return {};
    const size_t end = offset + type.size;
    if (type.form == Type::OPAQUE) return {"", end};
    const auto bits = load<uint64_t>(offset, type.size);
    const size_t unused_bits = 64 - 8 * type.size;
    switch (type.form) {
      case Type::SIGNED:
        return {number(static_cast<int64_t>(bits << unused_bits) >> unused_bits), end, bits};
      case Type::REAL:
        return {type.size == 4 ? number(load<float>(offset)) : number(load<double>(offset)), end};
      case Type::ADDRESS:
        return {quoted(hexadecimal(bits)), end, bits};
      case Type::HANDLE:
        return text_value(bits ? load<Name>(offset)->text : "", end);
      case Type::REGISTERED:
        return {label_of(*type.schema, bits), end, bits};
      default:
        return {number(bits), end, bits};
    }
  }

  const Domain& domain_;
  const char* const bytes_;
  const size_t size_;
  Description& description_;
  size_t values_ = 0;
  int depth_ = 0;
};

}  // namespace

void add_payloads(Description& description, const Domain& domain, const nvtxPayloadData_t* payloads,
                  size_t count) {
  if (!payloads) return;
  for (const nvtxPayloadData_t& payload : std::span(payloads, count)) {
    if (!payload.payload) continue;
    PayloadReader(domain, payload, description).read(type_of(domain, payload.schemaId));
  }
}

}  // namespace longpole::recorder::nvtx

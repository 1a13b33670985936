// Thrift's compact protocol, as far as Parquet's headers and footers need it.

#include <string>

#include "bindings/columns.hpp"
#include "util/varint.hpp"

namespace longpole {
namespace {

enum ThriftType : uint8_t { kInt32 = 5, kInt64 = 6, kBinary = 8, kList = 9, kStruct = 12 };
constexpr int kDeepestThrift = 32;
constexpr size_t kLongList = 15;
constexpr char kCutShort[] = "a header is cut short";

class ThriftEncoder {
 public:
  void put(nb::handle value) {
    if (PyLong_Check(value.ptr())) {
      append_varint(out, zigzag(nb::cast<int64_t>(value)));
    } else if (nb::isinstance<nb::bytes>(value)) {
      const auto bytes = nb::borrow<nb::bytes>(value);
      append_varint(out, bytes.size()), out.append(bytes.c_str(), bytes.size());
    } else if (nb::isinstance<nb::list>(value)) {
      const auto items = nb::borrow<nb::list>(value);
      out += char(std::min(items.size(), kLongList) << 4 | type_of(nb::object(value[nb::int_(0)])));
      if (items.size() >= kLongList) append_varint(out, items.size());
      for (const nb::handle item : items) put(item);
    } else {
      for (int previous = 0; const auto [key, field] : nb::cast<nb::dict>(value)) {
        if (field.is_none()) continue;
        const int number = nb::cast<int>(key);
        out += char((number - std::exchange(previous, number)) << 4 | type_of(field));
        put(field);
      }
      out += '\0';
    }
  }

  std::string out;

 private:
  static ThriftType type_of(nb::handle value) {
    if (PyLong_Check(value.ptr())) return PyLong_CheckExact(value.ptr()) ? kInt32 : kInt64;
    if (nb::isinstance<nb::bytes>(value)) return kBinary;
    return nb::isinstance<nb::list>(value) ? kList : kStruct;
  }
};

class ThriftDecoder {
 public:
  nb::object take(int type, int depth) {
    if (depth > kDeepestThrift) throw std::invalid_argument("fields are nested too deeply");
    if (type == kStruct) {
      nb::dict fields;
      for (int number = 0; const uint8_t head = take_byte();)
        fields[nb::int_(number += head >> 4)] = take(head & 15, depth + 1);
      return fields;
    }
    if (type == kList) {
      nb::list items;
      const uint8_t head = take_byte();
      for (size_t left = head >> 4 == kLongList ? take_number() : head >> 4; left > 0; --left)
        items.append(take(head & 15, depth + 1));
      return items;
    }
    const uint64_t number = take_number();
    if (type == kBinary) return nb::bytes(take_bytes(number), number);
    if (type != kInt32 && type != kInt64)
      throw std::invalid_argument("a field is of the unknown type " + std::to_string(type));
    return nb::int_(unzigzag(number));
  }

  std::string_view rest;

 private:
  const char* take_bytes(size_t count) {
    if (count > rest.size()) throw std::invalid_argument(kCutShort);
    return std::exchange(rest, rest.substr(count)).data();
  }
  uint8_t take_byte() { return *take_bytes(1); }

  uint64_t take_number() {
    if (uint64_t number; take_varint(rest, number)) return number;
    throw std::invalid_argument(rest.size() < kMostVarintBytes ? kCutShort
                                                               : "a number is too long");
  }
};

}  // namespace

[[gnu::cold]] void bind_thrift(nb::module_& module) {
  module.def("encode_thrift", [](nb::handle fields) {
    ThriftEncoder encoder;
    encoder.put(fields);
    return nb::bytes(encoder.out.data(), encoder.out.size());
  });
  module.def("decode_thrift", [](const nb::bytes& content, size_t at) {
    ThriftDecoder decoder{std::string_view(content.c_str(), content.size()).substr(at)};
    const nb::object fields = decoder.take(kStruct, 0);
    return nb::make_tuple(fields, content.size() - decoder.rest.size());
  });
}

}  // namespace longpole

#pragma once

#include <cstring>
#include <functional>
#include <string_view>

#include "rocm/abi.hpp"

namespace longpole::recorder::rocm {

// The start or end of a call, in any version of the SDK.
struct Callback {
  bool is_enter;
  int32_t operation;
  int64_t correlation;
  const char* payload;
  uint64_t& kept_until_exit;

  uint64_t size() const { return at<uint64_t>(0); }
  // 0 if it would lie outside the payload.
  template <class Value = uint64_t>
  Value argument(size_t offset) const {
    offset += abi::kArgumentsAt;
    return offset + sizeof(Value) <= size() ? at<Value>(offset) : Value{};
  }
  template <class Value = int32_t>
  Value result(size_t bytes_of_results) const {
    return size() > bytes_of_results ? at<Value>(size() - bytes_of_results) : Value(-1);
  }

 private:
  template <class Value>
  Value at(size_t offset) const {
    Value value;
    memcpy(&value, payload + offset, sizeof value);
    return value;
  }
};

// What to do at the start and the end of one operation. Empty for nothing.
using Handler = std::function<void(const Callback&)>;
using RecordHandler = void (*)(const abi::RecordStart&);

// Kinds and operations are named, as their numbers differ between versions. These two may be called
// only while the SDK initialises the recorder, and do nothing for a kind that it lacks.
// With a domain, its operations are calls, which are offered to clients too.
void subscribe(std::string_view kind, const std::function<Handler(const char* operation)>& choose,
               const char* domain = nullptr);
void collect(std::string_view kind, RecordHandler handler);

// 10,000 times the major version, plus 100 times the minor.
uint32_t sdk_version();
inline constexpr uint32_t kSdk05 = 500, kSdk06 = 600, kSdk1 = 10'000;

// To be called before the SDK may have records to deliver.
void expect_records();
void note_short_record();

// Null, and counted as lost, if the record is too short to be a `Record`.
template <class Record>
const Record* whole(const void* record) {
  if (*static_cast<const uint64_t*>(record) >= sizeof(Record)) {
    return static_cast<const Record*>(record);
  }
  note_short_record();
  return nullptr;
}

}  // namespace longpole::recorder::rocm

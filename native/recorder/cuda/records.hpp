#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>

#include "clients/clients.hpp"
#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {

struct Source;

// Turns CUPTI's records into spans, a buffer at a time.
class Records {
 public:
  explicit Records(Source& source) : source_(source) {}

  void write(uint8_t* buffer, size_t filled);

 private:
  using LaunchShape = std::array<int32_t, 8>;

  void measure_clock_offset();
  void add(const CUpti_Activity& record);
  template <class Record>
  LateSpan* add_work(const Record& record, Kind kind, uint32_t correlation, clients::Offer& offer);
  void add_kernel(const KernelRecord& record);
  template <class Record>
  void add_copy(const Record& record, uint32_t correlation);
  void add_fill(const FillRecord& record);
  void add_overhead(const OverheadRecord& record);
  void add_paging(const PagingRecord& record);
  Name kernel_name(const char* symbol);

  Source& source_;
  Time clock_offset_ = 0;  // from CUPTI's clock to ours
  std::vector<LateSpan> batch_;
  LateSpan only_offered_;
  std::deque<std::string> batch_args_;
  std::unordered_map<const char*, std::pair<std::string, Name>> kernel_names_;
  std::map<LaunchShape, Name> shapes_;
  std::unordered_map<uint32_t, Name> copy_names_;
};

}  // namespace longpole::recorder::cuda

#pragma once

#include <vector>

#include "cuda/records.hpp"

namespace longpole::recorder::cuda {

// Asks CUPTI for records of what the GPUs did, and lends it the buffers for them.
class Activities {
 public:
  explicit Activities(Source& source) : records_(source) {}

  CUptiResult enable();
  // Only once the driver is up.
  void enable_paging();
  // Takes the buffers whose work has all finished.
  void collect();
  // Takes all buffers. Work that has not finished is counted as lost.
  void collect_for_last_time();
  void disable();

 private:
  static void CUPTIAPI lend(uint8_t** buffer, size_t* size, size_t* most_records);
  static void CUPTIAPI take_back(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled);
  CUptiResult enable(CUpti_ActivityKind kind);

  // Buffers may come back after the source has stopped.
  static inline constinit Activities* lender_ = nullptr;

  std::vector<CUpti_ActivityKind> enabled_;
  std::mutex buffers_mutex_, records_mutex_;
  std::vector<uint8_t*> free_buffers_;
  Time busy_if_asked_before_ = 0;
  Records records_;
};

}  // namespace longpole::recorder::cuda

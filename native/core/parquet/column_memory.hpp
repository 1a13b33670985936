#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace longpole {

// Keeps the memory of the last few decoded columns for the next. The allocator would give it back
// to the kernel, and faulting it in again takes longer than decoding into it. For one thread at a
// time.
class ColumnMemory {
 public:
  struct Piece {
    size_t bytes;
    std::unique_ptr<std::byte[]> data;
  };

  Piece take(size_t bytes) {
    const auto fits = std::find_if(kept_.rbegin(), kept_.rend(),
                                   [&](const Piece& each) { return each.bytes == bytes; });
    if (fits == kept_.rend()) return {bytes, std::make_unique_for_overwrite<std::byte[]>(bytes)};
    Piece piece = std::move(*fits);
    kept_.erase(std::next(fits).base()), bytes_ -= bytes;
    return piece;
  }

  void give_back(Piece piece) {
    if (piece.bytes < kLeastBytes) return;
    bytes_ += piece.bytes;
    kept_.push_back(std::move(piece));
    while (bytes_ > kMostBytes) bytes_ -= kept_.front().bytes, kept_.erase(kept_.begin());
  }

 private:
  static constexpr size_t kLeastBytes = 64 << 10, kMostBytes = 16 << 20;

  std::vector<Piece> kept_;  // the latest last
  size_t bytes_ = 0;
};

}  // namespace longpole

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace longpole {

// A queue whose items stay where they are, and are numbered from the first that it ever held.
// Unlike std::deque, it fills the memory that it has just emptied, which is still in the cache.
template <class Item>
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  ~Queue() {
    while (!empty()) pop_front();
    if (end_ % kChunkItems != 0) spare_.push_back(chunk_of(end_));
    for (Item* chunk : spare_) std::allocator<Item>().deallocate(chunk, kChunkItems);
  }

  bool empty() const { return first_ == end_; }
  size_t size() const { return end_ - first_; }
  uint64_t first_number() const { return first_; }
  uint64_t end_number() const { return end_; }

  Item& numbered(uint64_t number) const { return chunk_of(number)[number % kChunkItems]; }
  Item& operator[](size_t index) const { return numbered(first_ + index); }
  Item& front() const { return *front_; }

  Item& second() const { return (first_ + 1) % kChunkItems != 0 ? front_[1] : (*this)[1]; }

  // The first items, as far as they lie side by side.
  std::span<Item> first_items() const {
    return {front_, std::min<size_t>(size(), kChunkItems - first_ % kChunkItems)};
  }
  // Takes some of those, which must have nothing to destroy.
  void skip(size_t count) {
    front_ += count;
    if ((first_ += count) % kChunkItems == 0) drop_chunk();
  }

  template <class... Arguments>
  Item& add(Arguments&&... arguments) {
    if (end_ % kChunkItems == 0) add_chunk();
    ++end_;
    return *new (back_++) Item(std::forward<Arguments>(arguments)...);
  }

  void pop_front() {
    front_++->~Item();
    if (++first_ % kChunkItems == 0) drop_chunk();
  }

 private:
  static constexpr size_t kChunkItems = 256;

  Item*& chunk_of(uint64_t number) const { return chunks_.get()[number / kChunkItems & mask_]; }

  [[gnu::noinline]] void add_chunk() {
    if (end_ / kChunkItems - first_ / kChunkItems > mask_) {
      const size_t mask = 2 * mask_ + 1;
      auto chunks = std::make_unique<Item*[]>(mask + 1);
      for (uint64_t chunk = first_ / kChunkItems; chunk < end_ / kChunkItems; ++chunk)
        chunks[chunk & mask] = chunks_[chunk & mask_];
      chunks_ = std::move(chunks), mask_ = mask;
    }
    if (spare_.empty()) spare_.push_back(std::allocator<Item>().allocate(kChunkItems));
    back_ = chunk_of(end_) = spare_.back();
    spare_.pop_back();
    if (empty()) front_ = back_;
  }

  [[gnu::noinline]] void drop_chunk() {
    spare_.push_back(chunk_of(first_ - 1));
    front_ = chunk_of(first_);
  }

  uint64_t first_ = 0, end_ = 0;
  Item *front_ = nullptr, *back_ = nullptr;
  std::unique_ptr<Item*[]> chunks_ = std::make_unique<Item*[]>(1);  // a ring
  size_t mask_ = 0;
  std::vector<Item*> spare_;
};

}  // namespace longpole

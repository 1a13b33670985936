#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

// Shared objects of one thread. With std::shared_ptr, allocating them and counting atomically
// would cost more than all the rules do.

namespace longpole {

// Starts to bring an object into the processor's cache.
template <class Type>
void prefetch(const Type* object) {
  for (size_t at = 0; at < sizeof(Type); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(object) + at, 1);
}

template <class Type>
class Pool;

// The base of a type that lives in a pool.
template <class Type>
struct Pooled {
  Pool<Type>* pool = nullptr;
  int32_t references = 0;
};

template <class Type>
class Ref {
 public:
  Ref(std::nullptr_t = nullptr) {}
  explicit Ref(Type& object) : object_(&object) { ++object.references; }
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) ++object_->references;
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  [[gnu::always_inline]] ~Ref() {
    if (object_ && --object_->references == 0) object_->pool->destroy(object_);
  }

  Type* get() const { return object_; }
  Type& operator*() const { return *object_; }
  Type* operator->() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  Type* object_ = nullptr;
};

// It must outlive its objects.
template <class Type>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;

  template <class... Arguments>
  [[gnu::noinline]] Ref<Type> make(const Arguments&... arguments) {
    if (!free_) grow();
    Type* object = new (std::exchange(free_, free_->next_free)) Type(arguments...);
    if (free_) prefetch(free_);
    object->pool = this;
    return Ref<Type>(*object);
  }

  [[gnu::noinline]] void destroy(Type* object) {
    object->~Type();
    release(object);
  }

 private:
  static constexpr size_t kSlabObjects = 256;
  union alignas(64) Room {
    Room* next_free;
    std::byte bytes[sizeof(Type)];
  };

  void release(void* memory) {
    Room* room = new (memory) Room;
    room->next_free = std::exchange(free_, room);
  }

  [[gnu::noinline]] void grow() {
    Room* slab = slabs_.emplace_back(new Room[kSlabObjects]).get();
    for (size_t index = kSlabObjects; index-- > 0;) release(slab + index);
  }

  Room* free_ = nullptr;
  std::vector<std::unique_ptr<Room[]>> slabs_;
};

}  // namespace longpole

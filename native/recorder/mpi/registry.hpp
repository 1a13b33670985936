#pragma once

#include <memory>
#include <unordered_map>

#include "mpi/library.hpp"

namespace longpole::recorder::mpi {

// What we know of the objects behind one type of handle.
template <class Object>
class Registry {
 public:
  // Null if it is unknown. It lasts for as long as the handle is valid.
  Object* find(Handle handle) {
    const BriefLock locked(is_locked_);
    return handle == recent_handle_ ? recent_ : look_up(handle);
  }
  void add(Handle handle, std::shared_ptr<Object> object) {
    const BriefLock locked(is_locked_);
    recent_handle_ = handle, recent_ = object.get();
    objects_[handle].swap(object);
  }
  std::shared_ptr<Object> share(Handle handle) {
    const BriefLock locked(is_locked_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }
  // Once the library has freed a handle, another thread may have been given it for another object.
  void remove(Handle handle, const std::shared_ptr<Object>& freed) {
    const BriefLock locked(is_locked_);
    const auto found = objects_.find(handle);
    if (found == objects_.end() || found->second != freed) return;
    recent_handle_ = 0, recent_ = nullptr;
    objects_.erase(found);
  }

 private:
  [[gnu::noinline]] Object* look_up(Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) return nullptr;
    recent_handle_ = handle;
    return recent_ = found->second.get();
  }

  std::atomic<bool> is_locked_ = false;
  Handle recent_handle_ = 0;
  Object* recent_ = nullptr;
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

// Made at its first use, and never destroyed.
template <class Type>
Type& lasting() {
  static constinit std::atomic<Type*> made = nullptr;
  if (Type* known = made.load(std::memory_order_acquire)) [[likely]]
    return *known;
  return *[]() __attribute__((noinline)) {
    Type *first = nullptr, *const own = new Type;
    return made.compare_exchange_strong(first, own) ? own : (delete own, first);
  }();
}

}  // namespace longpole::recorder::mpi

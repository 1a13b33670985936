// What a program registers with NVTX, and may use from any thread until it ends.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace longpole::recorder::nvtx {

// It only grows, so it needs no lock that a fork could catch held.
template <typename Key, typename Value>
class Registry {
 public:
  const Value* find(const Key& key) const { return find_from(bucket(key).load(), key); }

  // Hides an earlier value of that key.
  void set(const Key& key, Value value) {
    auto* node = new Node{key, std::move(value), bucket(key).load()};
    while (!bucket(key).compare_exchange_weak(node->next, node)) {
    }
  }

  // Keeps an earlier value of that key, and gives the one that holds.
  const Value& add(const Key& key, Value value) {
    auto* node = new Node{key, std::move(value), bucket(key).load()};
    do {
      if (const Value* earlier = find_from(node->next, key)) {
        delete node;
        return *earlier;
      }
    } while (!bucket(key).compare_exchange_weak(node->next, node));
    return node->value;
  }

 private:
  struct Node {
    Key key;
    Value value;
    const Node* next;
  };

  static const Value* find_from(const Node* node, const Key& key) {
    while (node && node->key != key) node = node->next;
    return node ? &node->value : nullptr;
  }

  std::atomic<const Node*>& bucket(const Key& key) const {
    return buckets_[std::hash<Key>{}(key) % kBuckets];
  }

  static constexpr size_t kBuckets = 251;
  mutable std::atomic<const Node*> buckets_[kBuckets]{};
};

}  // namespace longpole::recorder::nvtx

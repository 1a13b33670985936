#include "nvtx/events.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/recorder.hpp"
#include "nvtx/nccl.hpp"

namespace longpole::recorder::nvtx {
namespace {

constexpr size_t kMostPushed = 1 << 16;
constexpr int kFailed = -1;

// A pop may add to the arguments of its push.
struct Pushed {
  const Domain* domain;
  int level;
  JsonObject args;
};

struct Thread {
  std::vector<Pushed> pushed;
  size_t too_deep = 0;
  uint32_t names_seen = 0;
  Name name = nullptr;

  auto latest_in(const Domain& domain) {
    return std::find_if(pushed.rbegin(), pushed.rend(),
                        [&](const Pushed& range) { return range.domain == &domain; });
  }
};

LONGPOLE_THREAD_LOCAL Thread* own_thread = nullptr;
constinit Registry<uint32_t, Name> thread_names;
constinit std::atomic<uint32_t> names_given = 0;

Thread& this_thread() {
  if (own_thread) [[likely]]
    return *own_thread;
  static const pthread_key_t key = [] {
    const auto forget = [](void*) { delete std::exchange(own_thread, nullptr); };
    pthread_key_t made;
    return pthread_key_create(&made, forget) == 0 ? made : PTHREAD_KEYS_MAX;
  }();
  pthread_setspecific(key, own_thread = new Thread);
  return *own_thread;
}

void take_name(Thread& thread) {
  if (thread.names_seen == names_given.load(std::memory_order_relaxed)) [[likely]]
    return;
  thread.names_seen = names_given;
  const Name* name = thread_names.find(gettid());
  if (!name) name = thread_names.find(pthread_self());
  if (name && *name != thread.name) name_thread((thread.name = *name)->view());
}

std::string json_of(const JsonObject& args) { return args.empty() ? "" : args.text(); }

Description description_in(const Domain& domain) {
  Description description;
  if (!domain.name.empty()) description.args.add("domain", quoted(domain.name));
  return description;
}

std::string scalar_payload(const nvtxEventAttributes_t& event) {
  switch (event.payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
      return number(event.payload.ullValue);
    case NVTX_PAYLOAD_TYPE_INT64:
      return number(event.payload.llValue);
    case NVTX_PAYLOAD_TYPE_DOUBLE:
      return number(event.payload.dValue);
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
      return number(event.payload.uiValue);
    case NVTX_PAYLOAD_TYPE_INT32:
      return number(event.payload.iValue);
    case NVTX_PAYLOAD_TYPE_FLOAT:
      return number(event.payload.fValue);
  }
  return {};
}

}  // namespace

Name message_of(int32_t type, nvtxMessageValue_t message) {
  if (type == NVTX_MESSAGE_TYPE_REGISTERED && message.registered) {
    return reinterpret_cast<Name>(message.registered);
  }
  if (type == NVTX_MESSAGE_TYPE_UNICODE) return name_of(utf8(message.unicode));
  return name_of(type == NVTX_MESSAGE_TYPE_ASCII ? message.ascii : "");
}

Description description_of(const Domain& domain, const nvtxEventAttributes_t* attributes) {
  nvtxEventAttributes_t event{};
  // Programs often leave the size at 0.
  const size_t size = attributes && attributes->size ? attributes->size : sizeof event;
  if (attributes) std::memcpy(&event, attributes, std::min(size, sizeof event));

  Description description = description_in(domain);
  description.name = message_of(event.messageType, event.message);
  if (event.category) {
    const std::string* name = domain.categories.find(event.category);
    description.args.add("category", quoted(name ? *name : number(event.category)));
  }
  if (event.payloadType == NVTX_PAYLOAD_TYPE_EXT) {
    const auto* payloads = reinterpret_cast<const nvtxPayloadData_t*>(event.payload.ullValue);
    add_payloads(description, domain, payloads, std::max(event.reserved0, 0));
  } else if (const std::string json = scalar_payload(event); !json.empty()) {
    const bool is_real = event.payloadType == NVTX_PAYLOAD_TYPE_DOUBLE ||
                         event.payloadType == NVTX_PAYLOAD_TYPE_FLOAT;
    description.args.add(is_real ? "real_payload" : "payload", json);
  }
  return description;
}

Description description_of(const Domain& domain, const nvtxPayloadData_t* payloads, size_t count) {
  Description description = description_in(domain);
  add_payloads(description, domain, payloads, count);
  if (!description.name) description.name = name_of("");
  return description;
}

int push(const Domain& domain, Description description) {
  Thread& thread = this_thread();
  if (thread.pushed.size() == kMostPushed) [[unlikely]] {
    if (domain.is_recorded && is_recording()) count_lost(1);
    return ++thread.too_deep, kFailed;
  }
  const auto outer = thread.latest_in(domain);
  const int level = outer == thread.pushed.rend() ? 0 : outer->level + 1;
  if (domain.is_nccl) enter_nccl_call(description.name, description.communicator);
  if (domain.is_recorded) {
    take_name(thread);
    const bool is_kept = begin(Kind::RANGE, description.name, &domain);
    if (is_kept && !description.args.empty()) describe(description.args.text());
  }
  thread.pushed.push_back({&domain, level, std::move(description.args)});
  return level;
}

int pop(const Domain& domain, const nvtxPayloadData_t* payloads, size_t count) {
  Thread& thread = this_thread();
  if (thread.too_deep > 0) [[unlikely]]
    return --thread.too_deep, kFailed;
  const auto range = thread.latest_in(domain);
  if (range == thread.pushed.rend()) return kFailed;
  if (domain.is_nccl) leave_nccl_call();
  if (domain.is_recorded) {
    if (count > 0) {
      Description description{.args = std::move(range->args)};
      add_payloads(description, domain, payloads, count);
      describe(json_of(description.args), &domain);
    }
    end(&domain);
  }
  const int level = range->level;
  thread.pushed.erase(std::next(range).base());
  return level;
}

nvtxRangeId_t start(const Domain& domain, const Description& description) {
  return domain.is_recorded ? start_range(description.name, json_of(description.args)) : 0;
}

void add_mark(const Domain& domain, const Description& description) {
  if (!domain.is_recorded) return;
  take_name(this_thread());
  mark(description.name, json_of(description.args));
}

void name_thread_with_id(uint32_t id, Name name) {
  // A pthread_t is soon reused, so a name for the caller's is not kept.
  if (id == static_cast<uint32_t>(gettid()) || id == static_cast<uint32_t>(pthread_self())) {
    Thread& thread = this_thread();
    take_name(thread);
    return name_thread(name->view());
  }
  thread_names.set(id, name);
  ++names_given;
}

}  // namespace longpole::recorder::nvtx

#pragma once

#include <array>
#include <optional>
#include <set>
#include <unordered_map>

#include "clients/clients.hpp"
#include "cuda/call_table.hpp"
#include "cuda/libraries.hpp"

namespace longpole::recorder::cuda {

struct Source;

// Runtime and driver calls, on the thread that makes them. CUPTI could buffer them too, but then a
// crash would lose them, and they would not say which stream and event they were given.
class Calls {
 public:
  explicit Calls(Source& source) : source_(source) {}

  void enable();
  void handle(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void note_stream_creation();
  // Of a thread that has made a call.
  std::optional<TrackId> track_of_thread(uint32_t tid);
  // Whether a client or a helper thread made the call, so that its work is not the program's.
  bool is_a_tools(uint32_t correlation);

 private:
  struct Entry : clients::Offer {
    Entry() : Offer("", "") {}
    Entry(Source& source, CUpti_CallbackDomain domain, CUpti_CallbackId id, const Call& call);
    void enable() const;

    Source* source = nullptr;
    CUpti_CallbackDomain domain{};
    CUpti_CallbackId id = 0;
    Call call;
    std::atomic<Name> name = nullptr;  // written at its first use
  };
  static constexpr size_t kMostIds = 2048;

  void note_tools_call(const Call& call, const CUpti_CallbackData& data);
  void enter(Entry& entry, const CUpti_CallbackData& data);
  void leave(const Call& call, const CUpti_CallbackData& data);
  void meet_context(const CUpti_CallbackData& data);
  void meet_own_stream(const Call& call, const CUpti_CallbackData& data);
  std::optional<Statement> statement_of(const Call& call, const CUpti_CallbackData& data);

  Source& source_;
  std::array<Entry, kMostIds> runtime_calls_, driver_calls_;
  std::mutex threads_mutex_;
  std::unordered_map<uint32_t, TrackId> thread_tracks_;
  std::mutex tools_mutex_;
  std::atomic<bool> has_tools_calls_ = false;
  std::set<uint32_t> tools_calls_;
};

}  // namespace longpole::recorder::cuda

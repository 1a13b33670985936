#pragma once

#include <bit>
#include <map>
#include <tuple>

#include "clients/member.hpp"

namespace longpole::recorder::clients {

// The clients that have joined, what each wants, and the notices that a later one must hear.
class Roster {
 public:
  static constexpr unsigned kMostMembers = 32;

  // Gives null if there are too many.
  Member* join(const longpole_client& client);
  void leave(Member& member, Time deadline);
  uint64_t joins() const { return joins_; }
  void announce(Offer& offer);
  void notify(const Notice& notice);
  void withdraw(int kind, std::string_view domain, uint64_t id);
  void restart_after_fork();

  // It takes no lock, so the member may have left, or another have taken its place.
  template <class Action>
  void for_each_member(uint32_t places, Action action) {
    for (; places != 0; places &= places - 1) {
      if (Member* member = members_[std::countr_zero(places)]) action(*member);
    }
  }

 private:
  struct Kept {
    const char* domain;
    uint64_t parent;
    int64_t device;
    std::string name;
  };
  // By kind first, so that a replay gives what a notice refers to before it.
  using Notices = std::map<std::tuple<int, std::string_view, uint64_t>, Kept>;

  static bool ask(Member& member, Offer& offer);
  static void tell(Member& member, const Notices::value_type& notice, bool has_ended,
                   std::string_view image = {});

  // A callback under it may declare its thread a helper.
  std::recursive_mutex mutex_;
  std::atomic<Member*> members_[kMostMembers] = {};
  std::atomic<uint64_t> joins_ = 0;
  std::atomic<Offer*> offers_ = nullptr;
  Notices* notices_ = nullptr;
};

inline constinit Roster roster;

}  // namespace longpole::recorder::clients

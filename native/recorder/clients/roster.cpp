#include "clients/roster.hpp"

#include <algorithm>
#include <new>

#include "clients/discovery.hpp"

namespace longpole::recorder::clients {
namespace {

constexpr uint32_t kAllPlaces = UINT32_MAX;

class RosterLock {
 public:
  explicit RosterLock(std::recursive_mutex& mutex) : lock_(mutex) {}

 private:
  Unseen unseen_;
  std::lock_guard<std::recursive_mutex> lock_;
};

}  // namespace

// Gives whether the member needs the offer to be made.
bool Roster::ask(Member& member, Offer& offer) {
  const Member::Visit visit(member);
  if (!visit) return false;
  const longpole_client& client = member.client;
  const int wants = client.choose ? client.choose(&offer.operation_, client.data)
                                  : LONGPOLE_CALLBACKS | LONGPOLE_RECORDS;
  const bool has_callbacks = wants & LONGPOLE_CALLBACKS && (client.on_enter || client.on_exit) &&
                             offer.role_ != Offer::GPU_WORK;
  const bool has_records = wants & LONGPOLE_RECORDS && client.on_records;
  offer.with_callbacks_ |= uint32_t{has_callbacks} << member.place;
  offer.with_records_ |= uint32_t{has_records} << member.place;
  // Its external ids are carried to GPU work from the calls that submit it.
  return has_callbacks || has_records ||
         (client.on_records && offer.role_ == Offer::SUBMITTING_CALL);
}

void Roster::tell(Member& member, const Notices::value_type& notice, bool has_ended,
                  std::string_view image) {
  const Member::Visit visit(member);
  if (!visit || !member.client.on_notice) return;
  const auto& [key, kept] = notice;
  const longpole_notice told{.size = sizeof told,
                             .kind = std::get<0>(key),
                             .has_ended = has_ended,
                             .domain = kept.domain,
                             .id = std::get<2>(key),
                             .parent = kept.parent,
                             .device = kept.device,
                             .name = kept.name.c_str(),
                             .image = image.empty() ? nullptr : image.data(),
                             .image_bytes = image.size()};
  member.client.on_notice(&told, member.client.data);
}

Member* Roster::join(const longpole_client& client) {
  std::vector<const Offer*> newly_wanted;
  Member* member = nullptr;
  {
    const RosterLock locked(mutex_);
    const auto free = std::ranges::find_if(members_, [](const auto& taken) { return !taken; });
    if (free == std::end(members_)) return nullptr;
    member = new Member(client, free - members_);
    if (notices_) {
      for (const auto& notice : *notices_) tell(*member, notice, false);
    }
    *free = member;
    ++joins_;
    for (Offer* offer = offers_; offer; offer = offer->next_) {
      if (!ask(*member, *offer) || offer->is_heard()) continue;
      offer->demand_ = Offer::Demand::SOME;
      newly_wanted.push_back(offer);
    }
  }
  // A runtime may hold the lock that this takes while it waits for ours.
  for (const Offer* offer : newly_wanted) {
    if (offer->when_wanted_) offer->when_wanted_(*offer);
  }
  return member;
}

// Its offers stay wanted, so that the calls which are open now are still closed.
void Roster::leave(Member& member, Time deadline) {
  if (member.client.on_records && !member.has_left()) collect_gpu_work();
  if (!member.begin_leaving()) return;
  member.finish(deadline);
  // At exit, the lock may be with a callback that never returns.
  if (deadline != kNever) return;
  const RosterLock locked(mutex_);
  for (Offer* offer = offers_; offer; offer = offer->next_) {
    offer->with_callbacks_ &= ~(1U << member.place);
    offer->with_records_ &= ~(1U << member.place);
  }
  members_[member.place] = nullptr;
}

void Roster::announce(Offer& offer) {
  const RosterLock locked(mutex_);
  if (offer.demand_ != Offer::Demand::NOT_ASKED) return;
  bool is_wanted = false;
  for_each_member(kAllPlaces, [&](Member& member) { is_wanted |= ask(member, offer); });
  // A fork may have come between the last steps.
  if (offers_ != &offer) offer.next_ = offers_, offers_ = &offer;
  offer.demand_ = is_wanted ? Offer::Demand::SOME : Offer::Demand::NONE;
}

void Roster::notify(const Notice& notice) {
  const RosterLock locked(mutex_);
  if (!notices_) notices_ = new Notices;
  const auto [kept, is_new] = notices_->try_emplace(
      {notice.kind, notice.domain, notice.id},
      Kept{notice.domain, notice.parent, notice.device, std::string(notice.name)});
  if (!is_new) return;
  for_each_member(kAllPlaces, [&](Member& member) { tell(member, *kept, false, notice.image); });
}

void Roster::withdraw(int kind, std::string_view domain, uint64_t id) {
  const RosterLock locked(mutex_);
  if (!notices_) return;
  const auto kept = notices_->find({kind, domain, id});
  if (kept == notices_->end()) return;
  for_each_member(kAllPlaces, [&](Member& member) { tell(member, *kept, true); });
  notices_->erase(kept);
}

// Neither threads nor a GPU's contexts outlive a fork.
void Roster::restart_after_fork() {
  new (&mutex_) std::recursive_mutex;
  notices_ = nullptr;
  for_each_member(kAllPlaces, [](Member& member) { member.restart_after_fork(); });
}

bool Offer::announce() {
  if (demand_ == Demand::NOT_ASKED) {
    start_new_clients();
    roster.announce(*this);
  }
  return is_wanted();
}

void notify(const Notice& notice) { roster.notify(notice); }

void withdraw(int kind, const char* domain, uint64_t id) { roster.withdraw(kind, domain, id); }

}  // namespace longpole::recorder::clients

#pragma once

#include <array>
#include <memory>

#include "link/recent_map.hpp"
#include "link/scribe.hpp"

namespace longpole {

// The places at which a trace says that threads meet: forks, barriers, tasks and locks.
class Meetings {
 public:
  // Stands for all arrivals so far.
  struct Place {
    std::shared_ptr<Anchor> anchor;
    int32_t context = kUntraced;  // of the latest
  };

  explicit Meetings(size_t kept) : places_{Places(kept), Places(kept), Places(kept)} {}

  static bool is_known(const OperationRow& row) {
    return row.stream >= 0 && row.stream <= static_cast<int>(Meeting::LOCK);
  }
  static EdgeKind edge_kind(const OperationRow& row) {
    constexpr EdgeKind kKinds[] = {EdgeKind::FORK, EdgeKind::BARRIER, EdgeKind::TASK,
                                   EdgeKind::LOCK};
    return kKinds[row.stream];
  }

  Place& at(const OperationRow& row) { return places_of(row)[row.event]; }
  const Place* find(const OperationRow& row) { return places_of(row).find(row.event); }

 private:
  using Places = RecentMap<Place>;

  // Apart, so that a flood of tasks or locks does not push a barrier's early arrivals out.
  Places& places_of(const OperationRow& row) {
    const auto meeting = static_cast<Meeting>(row.stream);
    return places_[meeting == Meeting::TASK ? 1 : meeting == Meeting::LOCK ? 2 : 0];
  }

  std::array<Places, 3> places_;
};

}  // namespace longpole

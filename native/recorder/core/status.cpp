#include "core/status.hpp"

#include <new>

#include "core/gate.hpp"

namespace longpole::recorder {

// Readers take the loss from the difference between two packets, so an empty one comes first.
bool Status::create(const std::string& folder) {
  const Mapping page = append_packet(folder + "/status", 0, page_bytes(), StateHeader{});
  if (!page) return false;
  auto* const first = reinterpret_cast<StateHeader*>(page.bytes);
  header_ = new (first + 1)
      StateHeader{.packet_bits = static_cast<uint32_t>(8 * (page.size - sizeof(StateHeader))),
                  .content_bits = 8 * (sizeof(StateHeader) + sizeof(AliveEvent))};
  alive_ = new (header_ + 1) AliveEvent{now()};
  commit(first->packet_bits, 8 * sizeof(StateHeader));
  return true;
}

void Status::note_alive(Time last_event) {
  const bool is_open = gate.is_open();
  commit(alive_->pauses, gate.pauses());
  commit(alive_->closed_at, is_open ? 0 : gate.closed_at());
  commit(alive_->never_on, !is_open && gate.closed_at() == 0);
  commit(alive_->last_event, last_event);
  commit(alive_->timestamp, now());
}

}  // namespace longpole::recorder

#pragma once

// The ranges and marks of every marker library, which the core offers.

#include "clients/clients.hpp"

namespace longpole::recorder::clients {

inline constinit Offer ranges{"markers", "range"};
inline constinit Offer free_ranges{"markers", "free range"};
inline constinit Offer marks{"markers", "mark"};

void start_free_range(uint64_t id, Name name);
void stop_free_range(uint64_t id);

}  // namespace longpole::recorder::clients

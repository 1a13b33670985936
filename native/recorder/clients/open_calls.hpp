#pragma once

#include "clients/member.hpp"

namespace longpole::recorder::clients {

void push_external(Member& member, uint64_t id);
uint64_t pop_external(Member& member);
void forget_open_calls_after_fork();

}  // namespace longpole::recorder::clients

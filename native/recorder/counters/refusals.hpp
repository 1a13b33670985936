// The line that says why a counter is left out.
#pragma once

#include <string>

namespace longpole::recorder::counters {

// Every process notes it, and the first of the run says it. A thread that has no standard error
// leaves that to the next call of `say_refusals`.
void refuse(const std::string& text);
void say_refusals();

// Whether this process is the first of the run to ask about `subject`.
bool claim(const std::string& subject);
// The same, but also true if this process asked before an exec.
bool has_claimed(const std::string& subject);

}  // namespace longpole::recorder::counters

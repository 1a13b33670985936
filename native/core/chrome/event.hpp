#pragma once

#include <string_view>
#include <utility>
#include <vector>

namespace longpole {

// The fields of one Trace Event Format record, as raw JSON tokens; empty where absent.
struct ChromeEvent {
  std::string_view phase, category, name, pid, tid, ts, dur, id, args;
  std::vector<std::pair<std::string_view, std::string_view>>* arguments = nullptr;

  std::string_view argument(std::string_view key) const {
    for (const auto& [name, token] : *arguments) {
      if (name == key) return token;
    }
    return {};
  }
};

}  // namespace longpole

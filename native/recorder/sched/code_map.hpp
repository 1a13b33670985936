#pragma once

#include <map>
#include <memory>

#include "sched/rings.hpp"
#include "stacks/reference.hpp"

namespace longpole::recorder::sched {

// Which file a process has mapped where.
class CodeMap {
 public:
  void add(const Event& map) {
    const uint64_t end = map.address + map.size;
    const auto last = find(end - 1);
    if (last != parts_.end() && last->second.end > end) {
      Part rest = last->second;
      rest.offset += end - last->first;
      parts_[end] = rest;
    }
    parts_.erase(parts_.lower_bound(map.address), parts_.lower_bound(end));
    const bool is_file = map.text.starts_with('/') && !map.text.starts_with("//");
    const std::string text = is_file ? file_stamp(map.text) + " " + escaped_path(map.text)
                             : map.text == "[vdso]" ? map.text
                                                    : "generated code";
    parts_[map.address] = {end, map.offset, is_file, std::make_shared<std::string>(text)};
  }

  std::string name_of(uint64_t address) const {
    const auto found = find(address);
    if (found == parts_.end()) return "unknown code";
    const auto& [start, part] = *found;
    if (!part.is_file) return *part.text;
    return "{{code @" + hex_of(address - start + part.offset) + " " + *part.text + "}}";
  }

 private:
  struct Part {
    uint64_t end = 0, offset = 0;
    bool is_file = false;
    std::shared_ptr<std::string> text;
  };

  std::map<uint64_t, Part>::const_iterator find(uint64_t address) const {
    auto found = parts_.upper_bound(address);
    return found != parts_.begin() && address < (--found)->second.end ? found : parts_.end();
  }

  std::map<uint64_t, Part> parts_;
};

}  // namespace longpole::recorder::sched

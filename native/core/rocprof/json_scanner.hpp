#pragma once

#include <map>

#include "rocprof/json_record.hpp"

namespace longpole {

// Records from one list, such as "buffer_records.hip_api", of one process's entry.
struct JsonSection {
  size_t entry;
  std::string name;
  Cells cells;
};

// Walks a rocprofv3 JSON document piece by piece, holding no more than one record back.
class JsonScanner {
 public:
  // Takes the paths to pick from each section's records. Other sections are passed over.
  explicit JsonScanner(const std::map<std::string, std::vector<std::string>>& paths);

  std::vector<JsonSection> feed(std::string_view piece, bool is_last);
  const std::map<std::string, size_t>& problems() const { return problems_; }

 private:
  struct Container {
    bool is_array;
    std::string path;  // the keys that lead to it, joined by dots
  };

  // Each of these gives false where it needs more text.
  bool step();
  bool string();
  bool open(bool is_array);
  bool record(const std::string& section);
  bool damaged_record(const std::string& section, RecordParser& parser);

  void keep(const std::string& section, const RecordParser& parser);

  std::map<std::string, RecordParser> parsers_;
  RecordParser skipper_{{}};
  std::vector<Container> open_;
  std::string text_, key_;
  std::string first_key_;  // of the last good record in this list, by which the next is found
  size_t at_ = 0, entries_ = 0;
  bool is_last_ = false;
  std::vector<JsonSection> found_;
  std::map<std::string, size_t> problems_;
};

}  // namespace longpole

#include "counters/series.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace longpole::recorder::counters {

TrackId Series::define() const {
  return add_track({.type = TrackType::COUNTER,
                    .name = name,
                    .tid = tid,
                    .device = device,
                    .unit = unit,
                    .counter_type = type,
                    .scope = scope,
                    .scope_id = scope_id});
}

void Series::add(double value, Time time) {
  constexpr int64_t kSkipped = -2;
  if (track == kSkipped || !is_recording()) return;
  if (track == kUnknown) {
    if (matches_any(settings().skipped, name.c_str())) return void(track = kSkipped);
    track = define();
  }
  add_sample(track, value, time);
}

void* open_apart(const std::string& path) {
  void* const library = dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_LAZY);
  if (!library) dlerror();
  return library;
}

std::string sysfs() {
  const char* chosen = secure_getenv("SYSFS_PATH");
  return chosen ? chosen : "/sys";
}

std::string text_of_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::string text(4096, 0);
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return text.erase(text.find_last_not_of(" \n") + 1);
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> names;
  DIR* const listing = opendir(folder.c_str());
  if (!listing) return names;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(listing);
  return names;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length > 0) parts.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

}  // namespace longpole::recorder::counters

#include "core/settings.hpp"

#include <fnmatch.h>
#include <signal.h>

#include <algorithm>
#include <cstdlib>

#include "core/system.hpp"

namespace longpole::recorder {
namespace {

std::string_view text_of(const char* variable) {
  const char* value = secure_getenv(variable);
  return value ? value : "";
}

Words lines_of(const char* variable) {
  Words lines;
  for (std::string_view rest = text_of(variable); !rest.empty();) {
    const size_t length = std::min(rest.find('\n'), rest.size());
    if (length > 0) lines.emplace_back(rest.substr(0, length));
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return lines;
}

int64_t number_of(const char* variable, int64_t unset, int64_t least, int64_t most) {
  const std::string_view text = text_of(variable);
  return text.empty() ? unset : std::clamp<int64_t>(strtoll(text.data(), nullptr, 10), least, most);
}

const Settings* read_settings() {
  const Unseen unseen;
  constexpr Time kLatest = kNever / 2;
  return new Settings{
      .output = std::string(text_of("LONGPOLE_OUTPUT")),
      .sources = lines_of("LONGPOLE_SOURCES"),
      .kinds = lines_of("LONGPOLE_KINDS"),
      .extra_calls = lines_of("LONGPOLE_CALLS"),
      .skipped = lines_of("LONGPOLE_SKIP"),
      .only_within = lines_of("LONGPOLE_ONLY_WITHIN"),
      .cupti_paths = lines_of("LONGPOLE_CUPTI"),
      .counters = lines_of("LONGPOLE_COUNTERS"),
      .clients = lines_of("LONGPOLE_CLIENTS"),
      .start_at_epoch = number_of("LONGPOLE_START_AT", 0, 0, kLatest),
      .stop_at_epoch = number_of("LONGPOLE_STOP_AT", kLatest, 0, kLatest),
      .keep_last = number_of("LONGPOLE_KEEP_LAST", 0, 0, kLatest),
      .flush_every = number_of("LONGPOLE_FLUSH_EVERY", 100 * kMillisecond, kMillisecond, kLatest),
      .counter_period = number_of("LONGPOLE_COUNTER_PERIOD", 0, kMillisecond, kLatest),
      .buffer_bytes = size_t(number_of("LONGPOLE_BUFFER_BYTES", 1 << 20, 4 << 10, 256 << 20)),
      .watermark_percent = size_t(number_of("LONGPOLE_WATERMARK", 50, 0, 100)),
      .starts_paused = text_of("LONGPOLE_PAUSED") == "1",
      .drops_when_full = text_of("LONGPOLE_WHEN_FULL") == "drop",
      .has_stacks = text_of("LONGPOLE_STACKS") == "1",
      .pause_signal = int(number_of("LONGPOLE_PAUSE_SIGNAL", 0, 0, NSIG)),
      .resume_signal = int(number_of("LONGPOLE_RESUME_SIGNAL", 0, 0, NSIG)),
      .flush_signal = int(number_of("LONGPOLE_FLUSH_SIGNAL", 0, 0, NSIG))};
}

bool contains(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

const Settings& settings() {
  static const Settings* const read = read_settings();
  return *read;
}

bool Settings::has_source(std::string_view source) const {
  return !output.empty() && (sources.empty() ? source != "threads" : contains(sources, source));
}

bool Settings::has_kind(std::string_view kind) const {
  return kinds.empty() || contains(kinds, kind);
}

bool Settings::has_call(const char* name, bool is_usual) const {
  return has_kind("api") && (is_usual || matches_any(extra_calls, name)) &&
         !matches_any(skipped, name);
}

bool matches_any(const Words& patterns, const char* name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name, 0) == 0;
  });
}

}  // namespace longpole::recorder

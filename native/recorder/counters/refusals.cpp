#include "counters/refusals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "core/recording.hpp"
#include "counters/series.hpp"

namespace longpole::recorder::counters {
namespace {

struct Refusals {
  std::mutex mutex;
  std::set<std::string> all;
  std::vector<std::string> unsaid;
};

std::string claim_path(const std::string& subject) {
  return settings().output + "/.claim-" + std::to_string(std::hash<std::string>()(subject));
}

std::string claimant() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return host + ("-" + std::to_string(getpid()));
}

}  // namespace

bool claim(const std::string& subject) {
  const std::string path = claim_path(subject);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno != EEXIST;
  const std::string name = claimant();
  [[maybe_unused]] const ssize_t written = write(file, name.data(), name.size());
  close(file);
  return true;
}

bool has_claimed(const std::string& subject) {
  return claim(subject) || text_of_file(claim_path(subject)) == claimant();
}

void refuse(const std::string& text) {
  Recording* const recording = Recording::get();
  if (!recording) return;
  Refusals& refusals = of_this_process<Refusals>();
  {
    const Locked locked(refusals.mutex);
    if (!refusals.all.insert(text).second) return;
    if (claim(text)) refusals.unsaid.push_back(text);
  }
  {
    const StructureLock locked;
    recording->definitions.add_note("source_unavailable", text);
  }
  say_refusals();
}

void say_refusals() {
  if (has_private_descriptors()) return;
  Refusals& refusals = of_this_process<Refusals>();
  const Locked locked(refusals.mutex);
  for (const std::string& text : std::exchange(refusals.unsaid, {})) say(text);
}

}  // namespace longpole::recorder::counters

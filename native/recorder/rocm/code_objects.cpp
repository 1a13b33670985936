#include "rocm/code_objects.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/files.hpp"
#include "core/recorder.hpp"
#include "rocm/content_name.hpp"

namespace longpole::recorder::rocm {
namespace {

constexpr uint64_t kLargestCodeObject = 1 << 30;

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_coded = text[at] == '%' && at + 2 < text.size();
    plain += is_coded ? char(strtol(std::string(text.substr(at + 1, 2)).c_str(), nullptr, 16))
                      : text[at];
    at += is_coded ? 2 : 0;
  }
  return plain;
}

// From `file://PATH`, which may go on with `#offset=N&size=N`.
std::string read_uri(std::string_view uri) {
  if (!uri.starts_with("file://")) return {};
  const size_t range_at = std::min(uri.find_first_of("#?"), uri.size());
  const auto number = [&](std::string_view key, uint64_t absent) {
    const size_t at = uri.find(key, range_at);
    return at == uri.npos ? absent : strtoull(uri.data() + at + key.size(), nullptr, 0);
  };
  const std::string path = percent_decoded(uri.substr(0, range_at).substr(strlen("file://")));
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  struct stat status = {};
  fstat(file, &status);
  const uint64_t offset = number("offset=", 0), size = number("size=", status.st_size - offset);
  std::string content(size <= kLargestCodeObject ? size : 0, 0);
  if (pread(file, content.data(), content.size(), offset) != ssize_t(size)) content.clear();
  close(file);
  return content;
}

// Ranks may store one object at the same moment, so each writes under a name of its own.
bool store(const std::string& shared, const std::string& name, std::string_view content) {
  const std::string path = shared + "/" + name;
  if (access(path.c_str(), F_OK) == 0) return true;
  const std::string own = "." + content_name(std::string(folder()) + std::to_string(gettid()));
  return (mkdir(shared.c_str(), 0777) == 0 || errno == EEXIST) &&
         write_whole_file(shared, own.c_str(), content) &&
         rename((shared + "/" + own).c_str(), path.c_str()) == 0;
}

}  // namespace

// This cannot wait for another thread: the program may free the memory once it is loaded.
std::string keep_code_object(const abi::CodeObject& object) {
  if (folder().empty()) return {};
  const Unseen unseen;
  std::string read;
  std::string_view content;
  if (object.storage == abi::kStoredInMemory && object.memory) {
    content = {object.memory, object.memory_size <= kLargestCodeObject ? object.memory_size : 0};
  } else if (object.uri) {
    content = read = read_uri(object.uri);
  }
  const std::string name = content_name(content) + ".hsaco";
  if (!content.empty() && store(settings().output + "/code-objects", name, content)) return name;
  const std::string cause =
      content.empty() ? "it cannot be read, or is over 1 GiB" : strerror(errno);
  static constinit std::atomic<bool> has_failed = false;
  if (!has_failed.exchange(true)) {
    report("source_unavailable", "the code object " + std::string(object.uri ? object.uri : "") +
                                     " was not kept, and perhaps others: " + cause);
  }
  return {};
}

}  // namespace longpole::recorder::rocm

#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

#include "core/layout.hpp"
#include "core/system.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kPagesAWrite = 128;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14

// It may be in a thread's private table, so tools that wrap the C library must not see it.
class Descriptor {
 public:
  explicit Descriptor(const std::string& path)
      : number(syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    const int error = errno;
    if (number >= 0) syscall(SYS_close, number);
    errno = error;
  }

  const int number;
};

// Writing beyond the limit would kill the program.
bool is_within_size_limit(uint64_t size) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

// A write also claims the space, so that a full disk is an error here and not a SIGBUS later.
bool repeat_page(int file, uint64_t offset, size_t size, std::span<uint8_t> page) {
  std::array<iovec, kPagesAWrite> copies;
  copies.fill({page.data(), page.size()});
  for (size_t done = 0; done < size;) {
    const size_t count = std::min((size - done) / page.size(), kPagesAWrite);
    const ssize_t written = syscall(SYS_pwritev, file, copies.data(), count, offset + done, 0);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    if (static_cast<size_t>(written) < page.size()) return errno = ENOSPC, false;
    done += written / page.size() * page.size();
  }
  return true;
}

bool repeat_header(int file, uint64_t offset, size_t size, const void* header, size_t bytes) {
  auto* const page = static_cast<uint8_t*>(map_memory(page_bytes()));
  if (!page) return false;
  memcpy(page, header, bytes);
  const bool was_written = repeat_page(file, offset, size, {page, page_bytes()});
  munmap(page, page_bytes());
  return was_written;
}

// Takes the page faults here, so that the thread that writes events does not.
void touch(const Mapping& mapping) {
  if (madvise(mapping.bytes, mapping.size, kPopulateWrite) == 0 || errno != EINVAL) return;
  volatile uint8_t* const bytes = mapping.bytes;
  for (size_t at = 0; at < mapping.size; at += page_bytes()) bytes[at] = bytes[at] + 0;
}

}  // namespace

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

void Mapping::unmap() {
  if (bytes) munmap(bytes, size);
  *this = {};
}

// SIGKILL can cut a write short at any page. So each page is written as a packet of its own, and
// one store then makes the first take in the rest.
template <class Header>
Mapping append_packet(const std::string& path, uint64_t offset, size_t size, Header header) {
  size = (size + page_bytes() - 1) / page_bytes() * page_bytes();
  header.packet_bits = 8 * page_bytes();

  if (!is_within_size_limit(offset + size)) return {};
  const Descriptor file(path);
  if (file.number < 0) return {};
  void* bytes = repeat_header(file.number, offset, size, &header, sizeof header)
                    ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, offset)
                    : MAP_FAILED;
  if (bytes == MAP_FAILED) {
    const int error = errno;
    offset == 0 ? unlink(path.c_str()) : truncate(path.c_str(), offset);
    errno = error;
    return {};
  }
  madvise(bytes, size, MADV_DONTFORK);
  const Mapping mapping{static_cast<uint8_t*>(bytes), size, offset};
  touch(mapping);
  commit(static_cast<Header*>(bytes)->packet_bits, 8 * size);
  return mapping;
}

template Mapping append_packet(const std::string&, uint64_t, size_t, PacketHeader);
template Mapping append_packet(const std::string&, uint64_t, size_t, StateHeader);

bool write_whole_file(const std::string& folder, const char* name, std::string_view text) {
  if (!is_within_size_limit(text.size())) return false;
  const std::string hidden = folder + "/." + name;
  const Descriptor file(hidden);
  if (file.number < 0) return false;
  while (!text.empty()) {
    const ssize_t written = syscall(SYS_write, file.number, text.data(), text.size());
    if (written < 0 && errno != EINTR) break;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  if (text.empty() && rename(hidden.c_str(), (folder + "/" + name).c_str()) == 0) return true;
  const int error = errno;
  unlink(hidden.c_str());
  errno = error;
  return false;
}

}  // namespace longpole::recorder

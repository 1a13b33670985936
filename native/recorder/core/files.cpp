#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <vector>

#include "core/layout.hpp"

namespace longpole::recorder {
namespace {

constexpr size_t kPagesAWrite = 256;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14

class Descriptor {
 public:
  explicit Descriptor(const std::string& path)
      : number(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    const int error = errno;
    if (number >= 0) close(number);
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
bool repeat_page(int file, uint64_t offset, size_t size, std::vector<uint8_t>& page) {
  const std::vector<iovec> copies(kPagesAWrite, {page.data(), page.size()});
  for (size_t done = 0; done < size;) {
    const size_t count = std::min((size - done) / page.size(), kPagesAWrite);
    const ssize_t written = pwritev(file, copies.data(), static_cast<int>(count), offset + done);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    if (static_cast<size_t>(written) < page.size()) return errno = ENOSPC, false;
    done += written / page.size() * page.size();
  }
  return true;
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
  std::vector<uint8_t> page(page_bytes());
  size = (size + page.size() - 1) / page.size() * page.size();
  header.packet_bits = 8 * page.size();
  memcpy(page.data(), &header, sizeof header);

  if (!is_within_size_limit(offset + size)) return {};
  const Descriptor file(path);
  if (file.number < 0) return {};
  void* bytes = repeat_page(file.number, offset, size, page)
                    ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, offset)
                    : MAP_FAILED;
  if (bytes == MAP_FAILED) {
    const int error = errno;
    offset == 0 ? unlink(path.c_str()) : ftruncate(file.number, offset);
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
    const ssize_t written = write(file.number, text.data(), text.size());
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

#include "mpi/clocks.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/control.hpp"
#include "core/messages.hpp"
#include "mpi/communicators.hpp"
#include "mpi/launch.hpp"

namespace longpole::recorder::mpi {
namespace {

constexpr int kRoundTrips = 20, kTag = 19536, kTriesToAgree = 50;
constexpr Time kBusyWait = 2 * kMillisecond;

// Its rank 0 has the reference clock.
constinit Handle hosts = 0;

bool create_file(const std::string& path, std::span<const int> content = {}) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < content.size_bytes()) return false;
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool is_whole = content.empty() || write(file, content.data(), content.size_bytes()) ==
                                               ssize_t(content.size_bytes());
  return (close(file) == 0 && is_whole) || content.empty();
}

struct Reading {
  Time boot_at_epoch = 0, since_boot = 0;

  Time time() const { return boot_at_epoch + since_boot; }
};

Reading read_clock() { return {control().boot_at_epoch, now()}; }

bool send_reading(int rank) {
  const Reading reading = read_clock();
  return library.Send(&reading, int{sizeof reading}, library.byte, rank, kTag, hosts) == 0;
}

// The library's own wait would keep a core from the ranks that are still at work.
bool receive_reading(int rank, Reading& reading) {
  Handle request = 0;
  if (library.Irecv(&reading, int{sizeof reading}, library.byte, rank, kTag, hosts, &request)) {
    return false;
  }
  const Time start = now();
  for (int is_done = 0;; now() - start < kBusyWait ? sched_yield() : usleep(100)) {
    if (library.Test(&request, &is_done, library.status_ignore) != 0) return false;
    if (is_done) return true;
  }
}

// Each answer was read after its question left, and before it arrived.
void ask_reference() {
  Time least = INT64_MIN, most = INT64_MAX;
  Reading answer;
  for (int trip = 0; trip < kRoundTrips; ++trip) {
    const Time asked = read_clock().time();
    if (!send_reading(0) || !receive_reading(0, answer)) return;
    least = std::max(least, answer.time() - read_clock().time());
    most = std::min(most, answer.time() - asked);
  }
  add_clock_offset({least + (most - least) / 2, std::abs(most - least) / 2, answer.boot_at_epoch});
}

void measure_clocks() {
  int rank = 0, size = 0;
  library.Comm_rank(hosts, &rank);
  library.Comm_size(hosts, &size);
  if (rank != 0) return ask_reference();
  Reading question;
  for (int asker = 1; asker < size; ++asker) {
    for (int trip = 0; trip < kRoundTrips; ++trip) {
      if (!receive_reading(asker, question) || !send_reading(asker)) break;
    }
  }
  add_clock_offset({.reference = control().boot_at_epoch});
}

void measure_as_overhead() {
  begin(Kind::OVERHEAD, name_of("Measuring clocks"), &hosts);
  measure_clocks();
  end(&hosts);
}

// MPI_Finalize deletes the attributes of MPI_COMM_SELF first, and ours after all the program's.
void measure_again_at_end() {
  const auto copy = +[](Word, int, void*, void*, void*, int* is_copied) { return *is_copied = 0; };
  const auto on_delete = +[](Word, int, void*, void*) {
    measure_as_overhead();
    library.Comm_free(&hosts);
    return 0;
  };
  int key = 0;
  library.Comm_create_keyval(copy, on_delete, &key, nullptr);
  library.Comm_set_attr(library.self, key, nullptr);
}

}  // namespace

ClockMeeting::ClockMeeting() {
  const bool is_recorded = !recorder::folder().empty();
  const Unseen unseen;
  const Launch launch = own_launch();
  if (!is_recorded || launch.job.empty() || launch.rank < 0) return;
  const std::string folder = settings().output + "/.clocks-" + std::to_string(mixed(0, launch.job));
  mkdir(folder.c_str(), 0777);
  if (create_file(folder + "/host-" + std::to_string(control().boot_at_epoch)) &&
      create_file(folder + "/rank-" + std::to_string(launch.rank))) {
    folder_ = folder, rank_ = launch.rank;
  }
}

std::vector<int> ClockMeeting::promised_ranks(int world_size) const {
  std::vector<int> ranks;
  DIR* const listing = opendir(folder_.c_str());
  if (!listing) return {};
  while (const dirent* entry = readdir(listing)) {
    if (!strncmp(entry->d_name, "rank-", 5)) ranks.push_back(atoi(entry->d_name + 5));
  }
  closedir(listing);
  std::ranges::sort(ranks);
  return ranks.empty() || ranks.back() >= world_size ? std::vector<int>() : ranks;
}

// Only one link can be made. One who cannot write a list makes an empty one.
void ClockMeeting::publish(const std::vector<int>& ranks) const {
  const std::string list = folder_ + "/list", draft = list + "-" + std::to_string(rank_);
  if (!create_file(draft, ranks) || link(draft.c_str(), list.c_str()) != 0) create_file(list);
  unlink(draft.c_str());
}

bool ClockMeeting::read_list(std::vector<int>& ranks) const {
  const int file = open((folder_ + "/list").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  struct stat status = {};
  const bool has_size = fstat(file, &status) == 0;
  ranks.resize(status.st_size / sizeof(int));
  const ssize_t bytes = ranks.size() * sizeof(int);
  const bool is_whole = has_size && read(file, ranks.data(), bytes) == bytes;
  close(file);
  return is_whole;
}

void ClockMeeting::attend(int rank, int world_size) const {
  if (folder_.empty() || world_size < 2) return;
  std::vector<int> ranks;
  for (int tries = 0;; ++tries) {
    const Unseen unseen;
    if (tries == kTriesToAgree) return;
    publish(rank == rank_ ? promised_ranks(world_size) : std::vector<int>());
    if (read_list(ranks)) break;
    usleep(20'000);
  }
  if (ranks.size() < 2 || !std::ranges::binary_search(ranks, rank)) return;
  Handle world = 0, group = 0;
  library.Comm_group(library.world, &world);
  library.Group_incl(world, int(ranks.size()), ranks.data(), &group);
  const int error = library.Comm_create_group(library.world, group, kTag, &hosts);
  library.Group_free(&group);
  library.Group_free(&world);
  if (error) return;
  library.Comm_set_errhandler(hosts, library.errors_return);
  measure_as_overhead();
  measure_again_at_end();
}

}  // namespace longpole::recorder::mpi

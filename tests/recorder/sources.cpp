// Drives the recorder's core as its sources do. The test compiles the core into this program.

#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <thread>
#include <vector>

#include "core/recorder.hpp"

namespace scenes {

using namespace longpole;
using namespace longpole::recorder;

constexpr int kThreads = 16, kWaves = 4, kRounds = 120;
constexpr int64_t kWide = int64_t{1} << 40;

TrackId gpu_track, counter;
std::atomic<int64_t> delivered = 0;

void deliver() {
  const Time time = now();
  LateSpan late[] = {{gpu_track, Kind::KERNEL, name_of("kernel"), time - 9, time},
                     {gpu_track, Kind::KERNEL, name_of("kernel"), time - 9000, time - 8000}};
  write_late(late);
  delivered += 2;
}

void work(int number) {
  name_thread("worker " + std::to_string(number));
  for (int round = 0; round < kRounds; ++round) {
    begin(Kind::RANGE, name_of("outer " + std::to_string(round * number % 1500)), nullptr);
    const uint64_t range = start_range(name_of("free"));
    begin(Kind::API, name_of("call"), &number, round + 1);
    state({.correlation = round + 1, .stream = 7});
    end(nullptr), end(&number);
    stop_range(range);
    if (round % 50 == 0) mark(name_of("mark")), deliver(), add_sample(counter, round);
    if (round == 50 && number % kThreads == 0) flush();
    if (round == 100 && number % kThreads == 1 && getenv("PAUSES")) recorder::pause(), resume();
  }
}

void many_threads() {
  gpu_track = add_track({.name = "stream", .device = 0, .stream = 7});
  counter = add_track({.type = TrackType::COUNTER, .name = "round"});
  for (int wave = 0; wave < kWaves; ++wave) {
    std::vector<std::thread> threads;
    for (int each = 0; each < kThreads; ++each) threads.emplace_back(work, wave * kThreads + each);
    if (wave == 0) flush_regularly([] { mark(name_of("flushed")); });
    for (std::thread& thread : threads) thread.join();
    usleep(10'000);
  }
  printf("%d %ld\n", kThreads * kWaves * kRounds, delivered.load());
}

void call(const char* name, int64_t correlation, int64_t stream) {
  begin(Kind::API, name_of(name), nullptr, correlation);
  state({.correlation = correlation, .stream = stream});
  end(nullptr);
}

void gpu_work() {
  add_device(0, "A GPU");
  const TrackId track = add_track({.name = "stream 7", .device = 0, .stream = 7});
  call("cudaLaunchKernel", 1, 7), call("cudaGraphLaunch", 2, 7), call("cudaMemcpyAsync", 3, 7);
  call("cudaMemsetAsync", 4, 7), call("cudaLaunchKernel", kWide, kWide);
  const Time at = now();
  const Name shape = name_of(R"({"grid":[2,1,1]})");
  LateSpan batch[] = {
      {track, Kind::COPY, name_of("Memcpy HtoD (Pinned -> Device)"), at + 300, at + 330, 3, 4096},
      {track, Kind::KERNEL, name_of("node"), at + 200, at + 220, 2, 0, shape, 5},
      {track, Kind::FILL, name_of("Memset (Device)"), at + 400, at + 440, 4, 64},
      {track, Kind::KERNEL, name_of("wide"), at + 500, at + 550, kWide, 0, nullptr, 0,
       R"({"a":1})"}};
  LateSpan too_late{track, Kind::KERNEL, name_of("plain"), at + 100, at + 110, 1, 0, shape};
  usleep(100);
  write_late(batch), write_late({&too_late, 1});
}

// Every form of event that the recorder can write.
void every_event(bool is_killed) {
  const Name numbered = name_of("numbered"), outer = name_of("outer");
  const_cast<NameEntry*>(numbered)->id = 70'000;  // as if so many had come before
  state_for_good({.operation = Operation::STREAM_FLAGS, .stream = 7, .event = 1});
  state_for_good({.operation = Operation::GRAPH_EDGE, .event = 5});
  begin(Kind::RANGE, outer, nullptr);
  describe(R"({"step":3})");
  gpu_work();
  begin(Kind::RANGE, numbered, nullptr), end(nullptr);
  begin(Kind::RANGE, name_of("inner"), nullptr), end(nullptr);
  mark(name_of("mark"), R"({"b":2})");
  add_sample(add_track({.type = TrackType::COUNTER, .name = "clock", .unit = "MHz"}), 1980.5);
  const uint64_t first = start_range(name_of("free")), second = start_range(name_of("last free"));
  stop_range(first);
  recorder::pause(), resume();
  count_lost(3);
  report("stepped_aside", "another profiler has the GPU"), report("from_the_future", "a note");
  begin(Kind::API, name_of("cudaDeviceSynchronize"), nullptr, 6);
  usleep(150'000);
  if (is_killed) raise(SIGKILL);
  end(nullptr), end(nullptr), stop_range(second);
}

void too_many_names() {
  const_cast<NameEntry*>(name_of("last"))->id = 1 << 20;  // as if so many had come before
  for (const char* name : {"one more", "last", "and another"}) {
    begin(Kind::RANGE, name_of(name), nullptr), end(nullptr);
  }
}

}  // namespace scenes

int main(int, char** argv) {
  const std::string_view scene = argv[1];
  if (scene == "many-threads") scenes::many_threads();
  if (scene == "too-many-names") scenes::too_many_names();
  if (scene == "clean" || scene == "killed") scenes::every_event(scene == "killed");
}

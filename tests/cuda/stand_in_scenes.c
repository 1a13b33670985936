/* Usage: PROGRAM SCENE [ARGUMENT]. Each scene is a CUDA program for the stand-in. */

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "longpole.h"
#include "stand_in.h"

#define MS 1000000L
static const char* argument;
static cudaStream_t main_stream, side_stream, blocking_stream;
static cudaEvent_t event;

static void set_up(void) {
  cudaStreamCreateWithFlags(&main_stream, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking);
  cudaStreamCreate(&blocking_stream);
  cudaEventCreate(&event);
}

static void launch_many(const char* symbol, int count, cudaStream_t stream) {
  while (count-- > 0) stand_in_launch(symbol, 2000, stream);
}

static void calls(void) {
  void* memory;
  int device;
  long ns = MS;
  void* arguments[] = {&ns};
  set_up();
  cudaGetDevice(&device);
  cudaMalloc(&memory, 4096);
  longpole_begin("step");
  cudaMemsetAsync(memory, 0, 4096, main_stream);
  cudaMemcpyAsync(memory, &device, 1 << 20, cudaMemcpyHostToDevice, main_stream);
  stand_in_launch("_Z4axpyIfEvPT_i", 2 * MS, main_stream);
  stand_in_launch(NULL, MS, main_stream);
  cuLaunchKernel((CUfunction) "direct", 2, 3, 4, 32, 2, 1, 0, main_stream, arguments, NULL);
  cudaMemcpyAsync(&device, memory, 512, cudaMemcpyDeviceToHost, main_stream);
  cudaStreamSynchronize(main_stream);
  longpole_end();
  longpole_mark("done");
  cudaStreamDestroy(side_stream);
  puts("finished");
  exit(3);
}

/* `beside` is the longer branch. */
static void fork_and_join(void) {
  stand_in_launch("first", 30 * MS, main_stream);
  cudaEventRecord(event, main_stream);
  cudaStreamWaitEvent(side_stream, event, 0);
  stand_in_launch("second", 10 * MS, main_stream);
  stand_in_launch("beside", 20 * MS, side_stream);
  cudaEventRecord(event, side_stream);
  cudaStreamWaitEvent(main_stream, event, 0);
  stand_in_launch("last", 10 * MS, main_stream);
}

static void events(void) {
  set_up();
  fork_and_join();
  cudaEventRecord(event, main_stream);
  cudaEventSynchronize(event);
}

static void graph(void) {
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  set_up();
  cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal);
  fork_and_join();
  cudaStreamEndCapture(main_stream, &captured);
  cudaGraphInstantiate(&executable, captured, 0);
  for (int launch = 0; launch < 2; ++launch) cudaGraphLaunch(executable, main_stream);
  cudaEventRecord(event, main_stream);
  cudaEventSynchronize(event);
}

static void* launch_on_own_stream(void* unused) {
  long ns = 10 * MS;
  void* arguments[] = {&ns};
  const dim3 one = {1, 1, 1};
  cudaLaunchKernel_ptsz("compiled for its own", one, one, arguments, 0, NULL);
  return unused;
}

/* All but `beside` take turns. */
static void default_streams(void) {
  pthread_t thread;
  set_up();
  stand_in_launch("beside", 5 * MS, side_stream);
  stand_in_launch("blocking", 40 * MS, blocking_stream);
  stand_in_launch("legacy", 10 * MS, NULL);
  stand_in_launch("own", 10 * MS, cudaStreamPerThread);
  stand_in_launch("legacy", 10 * MS, cudaStreamLegacy);
  pthread_create(&thread, NULL, launch_on_own_stream, NULL);
  pthread_join(thread, NULL);
  cudaDeviceSynchronize();
}

static void polling(void) {
  set_up();
  stand_in_launch("first", 20 * MS, main_stream);
  cudaEventRecord(event, main_stream);
  while (cudaEventQuery(event) == cudaErrorNotReady) usleep(1000);
  stand_in_launch("second", 20 * MS, side_stream);
  while (cudaStreamQuery(side_stream) == cudaErrorNotReady) usleep(1000);
}

static void two_gpus(void) {
  for (int step = 0; step < 6; ++step) {
    cudaSetDevice(step % 2);
    stand_in_launch(step % 2 ? "on 1" : "on 0", MS, NULL);
    cudaDeviceSynchronize();
  }
  cudaDeviceReset();
  stand_in_launch("after reset", MS, NULL);
  cudaDeviceSynchronize();
}

static void* launch_on_new_stream(void* symbol) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  longpole_begin(symbol);
  launch_many(symbol, atoi(argument), stream);
  longpole_end();
  cudaStreamSynchronize(stream);
  return NULL;
}

static void threads(void) {
  static char* const symbols[] = {"a", "b", "c"};
  pthread_t each[3];
  set_up();
  for (int at = 0; at < 3; ++at) pthread_create(&each[at], NULL, launch_on_new_stream, symbols[at]);
  for (int at = 0; at < 3; ++at) pthread_join(each[at], NULL);
}

static void unfinished(void) {
  launch_many("finished", 5, NULL);
  cudaDeviceSynchronize();
  stand_in_launch("endless", 600000 * MS, NULL);
  launch_many("queued", 2, NULL);
}

/* What is launched before each change runs after it. */
static void pauses(void) {
  const int by_cuda = argument != NULL;
  launch_many("at the start", 3, NULL);
  by_cuda ? (void)cudaProfilerStart() : longpole_resume();
  stand_in_launch("slow", 30 * MS, NULL);
  launch_many("kept", 4, NULL);
  by_cuda ? (void)cudaProfilerStop() : longpole_pause();
  longpole_begin("paused");
  launch_many("paused", 5, NULL);
  longpole_end();
  by_cuda ? (void)cudaProfilerStart() : longpole_resume();
  launch_many("kept", 2, NULL);
  cudaDeviceSynchronize();
}

static void* kill_when_blocked(void* main_thread) {
  char path[64], call[8] = "";
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", getpid());
  for (; call[0] != 'S'; usleep(20000)) {
    FILE* file = fopen(path, "r");
    if (fscanf(file, "%*d %*s %1s", call) != 1) abort();
    fclose(file);
  }
  raise(SIGKILL);
  return NULL;
}

static void killed(void) {
  pthread_t killer;
  launch_many("delivered", 50, NULL);
  cudaDeviceSynchronize();
  longpole_flush();
  stand_in_launch("endless", 600000 * MS, NULL);
  pthread_create(&killer, NULL, kill_when_blocked, NULL);
  cudaDeviceSynchronize();
}

static void forks(void) {
  launch_many("before", 3, NULL);
  cudaDeviceSynchronize();
  if (fork() == 0) longpole_begin("child"), longpole_end(), exit(0);
  wait(NULL);
  launch_many("after", 2, NULL);
  cudaDeviceSynchronize();
}

/* The profiler is loaded locally, as Python loads its extensions. */
static void profile(void) {
  void* library = dlopen(argument, RTLD_NOW | RTLD_LOCAL);
  int (*start)(void) = dlsym(library, "start_profiler"),
      (*stop)(void) = dlsym(library, "stop_profiler");
  printf("status %d, ", start());
  longpole_begin("profiled");
  launch_many("profiled", 4, NULL);
  cudaDeviceSynchronize();
  longpole_end();
  printf("%d kernels\n", stop());
}

static void profile_later(void) {
  launch_many("before", 3, NULL);
  cudaDeviceSynchronize();
  profile();
}

int main(int count, char** words) {
#define SCENE(name) \
  if (strcmp(words[1], #name) == 0) return name(), 0
  argument = words[2];
  SCENE(calls);
  SCENE(events);
  SCENE(graph);
  SCENE(default_streams);
  SCENE(polling);
  SCENE(two_gpus);
  SCENE(threads);
  SCENE(unfinished);
  SCENE(pauses);
  SCENE(killed);
  SCENE(forks);
  SCENE(profile);
  SCENE(profile_later);
  return 64;
}

/* A runtime whose device offers trace records, as AMD's does: operations return at once, and a
 * region waits before it frees its memory. The device's clock ticks every 10 ns from an origin of
 * its own. With WITH_CUDA, the device is NVIDIA's, and its kernels run on the stand-in driver too.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <omp-tools.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_CUDA
#include "stand_in.h"
#endif

enum { REGIONS = 3, HOST = 1, KERNEL_TICKS = 2000000, COPY_TICKS = 500000, BYTES = 4096 };

static ompt_callback_t callbacks[64];
#define CALL(name, ...) ((ompt_callback_##name##_t)callbacks[ompt_callback_##name])(__VA_ARGS__)

static ompt_callback_buffer_request_t request;
static ompt_callback_buffer_complete_t complete;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ompt_record_ompt_t records[64];
static size_t made, delivered;
static ompt_device_time_t busy_until;
static int is_traced[64];

static ompt_device_time_t ticks(ompt_device_t* device) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 123456789012345 + time.tv_sec * 100000000ULL + time.tv_nsec / 10;
}

static int set_trace(ompt_device_t* device, unsigned enable, unsigned type) {
  return is_traced[type] = enable, ompt_set_always;
}

static int start_trace(ompt_device_t* device, ompt_callback_buffer_request_t from,
                       ompt_callback_buffer_complete_t to) {
  return request = from, complete = to, 1;
}

static int flush_trace(ompt_device_t* device) {
  pthread_mutex_lock(&mutex);
  ompt_buffer_t* buffer;
  size_t room, count = 0;
  request(0, &buffer, &room);
  for (; delivered < made; ++delivered, ++count) {
    const ompt_record_ompt_t* next = &records[delivered];
    const int is_kernel = next->type == ompt_callback_target_submit_emi;
    if ((is_kernel ? next->record.target_kernel.end_time : next->record.target_data_op.end_time) >
        ticks(device))
      break;
    ((ompt_record_ompt_t*)buffer)[count] = *next;
  }
  complete(0, buffer, count * sizeof *records, 0, 0);
  complete(0, buffer, 0, 0, 1);
  pthread_mutex_unlock(&mutex);
  return 1;
}

static int stop_trace(ompt_device_t* device) { return 1; }

static ompt_record_ompt_t* record_at(ompt_buffer_t* buffer, ompt_buffer_cursor_t cursor) {
  return (ompt_record_ompt_t*)buffer + cursor;
}

static int advance(ompt_device_t* device, ompt_buffer_t* buffer, size_t bytes,
                   ompt_buffer_cursor_t cursor, ompt_buffer_cursor_t* next) {
  return (*next = cursor + 1) * sizeof *records < bytes;
}

static int set_callback(ompt_callbacks_t which, ompt_callback_t callback) {
  return callbacks[which] = callback, ompt_set_always;
}

static ompt_interface_fn_t lookup(const char* name) {
#define OFFER(text, function) \
  if (strcmp(name, "ompt_" text) == 0) return (ompt_interface_fn_t)function
  OFFER("set_callback", set_callback);
  OFFER("set_trace_ompt", set_trace);
  OFFER("start_trace", start_trace);
  OFFER("flush_trace", flush_trace);
  OFFER("stop_trace", stop_trace);
  OFFER("get_record_ompt", record_at);
  OFFER("advance_buffer_cursor", advance);
  OFFER("get_device_time", ticks);
  return NULL;
}

static void enqueue(ompt_record_ompt_t record, ompt_device_time_t length) {
  const ompt_device_time_t soonest = ticks(NULL) + 1000;
  record.time = busy_until > soonest ? busy_until : soonest;
  busy_until = record.time + length;
  *(record.type == ompt_callback_target_submit_emi ? &record.record.target_kernel.end_time
                                                   : &record.record.target_data_op.end_time) =
      busy_until;
  pthread_mutex_lock(&mutex);
  if (is_traced[record.type]) records[made++] = record;
  pthread_mutex_unlock(&mutex);
}

static void data_op(ompt_target_data_op_t type, int from, int to, const void* code) {
  ompt_data_t target = {0};
  ompt_id_t id = 0;
  CALL(target_data_op_emi, ompt_scope_begin, NULL, &target, &id, type, NULL, from, NULL, to, BYTES,
       code);
  const int moves = type != ompt_target_data_alloc && type != ompt_target_data_delete;
  enqueue((ompt_record_ompt_t){ompt_callback_target_data_op_emi,
                               .record.target_data_op = {id, type, .bytes = BYTES}},
          moves ? COPY_TICKS : 0);
  CALL(target_data_op_emi, ompt_scope_end, NULL, &target, &id, type, NULL, from, NULL, to, BYTES,
       code);
}

__attribute__((noinline)) static void run_target(void) {
  const void* code = __builtin_return_address(0);
  ompt_data_t target = {0};
  ompt_id_t id = 0;
  CALL(target_emi, ompt_target, ompt_scope_begin, 0, NULL, NULL, &target, code);
  data_op(ompt_target_data_alloc, HOST, 0, code);
  data_op(ompt_target_data_transfer_to_device, HOST, 0, code);
  CALL(target_submit_emi, ompt_scope_begin, &target, &id, 1);
  enqueue((ompt_record_ompt_t){ompt_callback_target_submit_emi, .record.target_kernel = {id}},
          KERNEL_TICKS);
#ifdef WITH_CUDA
  stand_in_launch("offloaded", 10 * KERNEL_TICKS, NULL);
#endif
  CALL(target_submit_emi, ompt_scope_end, &target, &id, 1);
  data_op(ompt_target_data_transfer_from_device, 0, HOST, code);
#ifdef WITH_CUDA
  cudaDeviceSynchronize();
#endif
  while (ticks(NULL) < busy_until + 1000) usleep(20);
  data_op(ompt_target_data_delete, 0, -1, code);
  CALL(target_emi, ompt_target, ompt_scope_end, 0, NULL, NULL, &target, code);
}

int main(void) {
  __typeof__(ompt_start_tool)* start = dlsym(RTLD_DEFAULT, "ompt_start_tool");
  ompt_start_tool_result_t* tool = start(202011, "stand-in");
  assert(tool->initialize(lookup, HOST, &tool->tool_data));
#ifdef WITH_CUDA
  cudaDeviceSynchronize();
  CALL(device_initialize, 0, "sm_90", records, lookup, NULL);
#else
  CALL(device_initialize, 0, "gfx942", records, lookup, NULL);
#endif
  for (int region = 0; region < REGIONS; ++region) {
    run_target(); /* region */
  }
  CALL(device_finalize, 0);
  tool->finalize(&tool->tool_data);
}

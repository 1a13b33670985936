/* Another OMPT tool. It fills every data slot, aborts if one is not as it left it, and prints
 * counts that do not depend on timing. It uses the target callbacks of OpenMP 5.0. */
#include <assert.h>
#include <omp-tools.h>
#include <stdio.h>

enum { PARALLEL = 0x1000, TASK = 0x2000, THREAD = 0x3000 };
static _Atomic long regions, shares, loops, tasks, finished, locks, targets, bytes, kernels;
static ompt_get_parallel_info_t parallel_info;
static ompt_get_task_info_t task_info;

static void thread_begin(ompt_thread_t type, ompt_data_t* thread) { thread->value = THREAD; }
static void thread_end(ompt_data_t* thread) { assert(thread->value == THREAD); }

static void parallel_begin(ompt_data_t* task, const ompt_frame_t* frame, ompt_data_t* parallel,
                           unsigned threads, int flags, const void* code) {
  assert(parallel->value == 0);
  parallel->value = PARALLEL;
}

static void parallel_end(ompt_data_t* parallel, ompt_data_t* task, int flags, const void* code) {
  assert(parallel->value == PARALLEL);
  ++regions;
}

static void implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t* parallel, ompt_data_t* task,
                          unsigned threads, unsigned index, int flags) {
  if (endpoint != ompt_scope_begin || flags & ompt_task_initial) return;
  assert(parallel->value == PARALLEL);
  ++shares;
}

static void work(ompt_work_t type, ompt_scope_endpoint_t endpoint, ompt_data_t* parallel,
                 ompt_data_t* task, uint64_t count, const void* code) {
  ompt_data_t *asked, *of_task;
  int threads;
  assert(parallel_info(0, &asked, &threads) == 2 && asked->value == PARALLEL);
  assert(task_info(0, NULL, NULL, NULL, &of_task, NULL) == 2 && of_task->value == PARALLEL);
  assert(parallel->value == PARALLEL);
  loops += endpoint == ompt_scope_begin;
}

static void task_create(ompt_data_t* parent, const ompt_frame_t* frame, ompt_data_t* task,
                        int flags, int has_dependences, const void* code) {
  assert(task->value == 0);
  task->value = TASK, ++tasks;
}

static void task_schedule(ompt_data_t* prior, ompt_task_status_t status, ompt_data_t* next) {
  if (status == ompt_task_complete) assert(prior->value == TASK), ++finished;
}

static void acquired(ompt_mutex_t kind, ompt_wait_id_t id, const void* code) { ++locks; }

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                      ompt_data_t* task, ompt_id_t id, const void* code) {
  targets += endpoint == ompt_scope_begin;
}

static void data_op(ompt_id_t id, ompt_id_t operation, ompt_target_data_op_t type, void* source,
                    int source_device, void* destination, int device, size_t size,
                    const void* code) {
  bytes += size;
}

static void submit(ompt_id_t id, ompt_id_t operation, unsigned teams) { ++kernels; }

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t* own) {
  const ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  parallel_info = (ompt_get_parallel_info_t)lookup("ompt_get_parallel_info");
  task_info = (ompt_get_task_info_t)lookup("ompt_get_task_info");
#define SET(name, function) \
  assert(set(ompt_callback_##name, (ompt_callback_t)function) == ompt_set_always)
  SET(thread_begin, thread_begin);
  SET(thread_end, thread_end);
  SET(parallel_begin, parallel_begin);
  SET(parallel_end, parallel_end);
  SET(implicit_task, implicit_task);
  SET(work, work);
  SET(task_create, task_create);
  SET(task_schedule, task_schedule);
  SET(mutex_acquired, acquired);
  SET(target, on_target);
  SET(target_data_op, data_op);
  SET(target_submit, submit);
  return own->value == 7;
}

static void finalize(ompt_data_t* own) {
  printf(
      "tool %lu: %ld regions, %ld shares, %ld loops, %ld tasks, %ld finished, %ld locks, "
      "%ld targets, %ld bytes, %ld kernels\n",
      own->value, regions, shares, loops, tasks, finished, locks, targets, bytes, kernels);
}

ompt_start_tool_result_t* ompt_start_tool(unsigned version, const char* runtime) {
  static ompt_start_tool_result_t tool = {initialize, finalize, {7}};
  return &tool;
}

#pragma once

// What we need of OpenMP 5.2's tool interface. tests/openmp/check_header.cpp compares it with a
// runtime's omp-tools.h.

#include <cstddef>
#include <cstdint>

namespace longpole::recorder::openmp::abi {

union Data {
  uint64_t value;
  void* ptr;
};

using Function = void (*)();
using Lookup = Function (*)(const char* name);

struct Tool {
  int (*initialize)(Lookup lookup, int host_device, Data* tool_data);
  void (*finalize)(Data* tool_data);
  Data tool_data;
};
using StartTool = Tool* (*)(unsigned version, const char* runtime);

enum Callback : int {
  THREAD_END = 2,
  PARALLEL_BEGIN = 3,
  PARALLEL_END = 4,
  TASK_CREATE = 5,
  TASK_SCHEDULE = 6,
  IMPLICIT_TASK = 7,
  TARGET = 8,
  TARGET_DATA_OP = 9,
  TARGET_SUBMIT = 10,
  DEVICE_INITIALIZE = 12,
  DEVICE_FINALIZE = 13,
  SYNC_REGION_WAIT = 16,
  MUTEX_RELEASED = 17,
  DEPENDENCES = 18,
  WORK = 20,
  MASKED = 21,
  SYNC_REGION = 23,
  MUTEX_ACQUIRE = 26,
  MUTEX_ACQUIRED = 27,
  NEST_LOCK = 28,
  REDUCTION = 31,
  DISPATCH = 32,
  TARGET_EMI = 33,
  TARGET_DATA_OP_EMI = 34,
  TARGET_SUBMIT_EMI = 35
};
// Results from this one on say that the callback will come.
constexpr int kSetSometimes = 3;
using SetCallback = int (*)(int callback, Function function);
constexpr int kInfoAvailable = 2;
using GetParallelInfo = int (*)(int level, Data** parallel, int* team_size);
using GetTaskInfo = int (*)(int level, int* flags, Data** task, void** frame, Data** parallel,
                            int* thread);

// One callback may be both.
constexpr int kBegin = 1, kEnd = 2;

constexpr int kLeague = 0x40000000;
constexpr int kInitialTask = 1, kTargetTask = 8, kTaskwaitTask = 16, kUntiedTask = 0x10000000;

enum class Sync : int {
  ANY_IMPLICIT_BARRIER = 2,
  TASKWAIT = 5,
  TASKGROUP = 6,
  REDUCTION = 7,
  WORKSHARE_BARRIER = 8,
  PARALLEL_BARRIER = 9,
  TEAMS_BARRIER = 10
};

enum class Work : int {
  SECTIONS = 2,
  SINGLE_EXECUTOR = 3,
  SINGLE_OTHER = 4,
  WORKSHARE = 5,
  DISTRIBUTE = 6,
  TASKLOOP = 7,
  SCOPE = 8
};

enum class TaskStatus : int {
  COMPLETE = 1,
  CANCEL = 3,
  DETACH = 4,
  EARLY_FULFILL = 5,
  LATE_FULFILL = 6,
  TASKWAIT_COMPLETE = 8
};

enum class Mutex : int {
  TEST_LOCK = 2,
  NEST_LOCK = 3,
  TEST_NEST_LOCK = 4,
  CRITICAL = 5,
  ATOMIC = 6,
  ORDERED = 7
};

enum class Access : int {
  IN = 1,
  SOURCE = 5,
  SINK = 6,
  INOUTSET = 7,
  OUT_ALL_MEMORY = 34,
  INOUT_ALL_MEMORY = 35
};
struct Dependence {
  Data variable;
  Access access;
};

enum class Target : int { ENTER_DATA = 2, EXIT_DATA = 3, UPDATE = 4 };
constexpr int kNowaitTarget = 8;  // is added to those

enum class DataOp : int { ALLOC = 1, TO_DEVICE = 2, FROM_DEVICE = 3, DELETE = 4 };
constexpr int kAsyncDataOp = 16;  // is added to those

struct Record {
  struct DataOperation {
    uint64_t host_op_id;
    int operation;
    void* source;
    int source_device;
    void* destination;
    int destination_device;
    size_t bytes;
    uint64_t end_time;
  };
  struct Kernel {
    uint64_t host_op_id;
    unsigned requested_teams, granted_teams;
    uint64_t end_time;
  };

  int type;
  uint64_t time, thread_id, target_id;
  union {
    DataOperation data_op;
    Kernel kernel;
  };
};

using RequestBuffer = void (*)(int device, void** buffer, size_t* bytes);
using CompleteBuffer = void (*)(int device, void* buffer, size_t bytes, uint64_t begin,
                                int is_ours);
struct DeviceFunctions {
  int (*set_trace)(void* device, unsigned enable, unsigned type);
  int (*start_trace)(void* device, RequestBuffer request, CompleteBuffer complete);
  int (*flush_trace)(void* device);
  int (*stop_trace)(void* device);
  int (*advance)(void* device, void* buffer, size_t bytes, uint64_t current, uint64_t* next);
  Record* (*record_at)(void* buffer, uint64_t current);
  uint64_t (*time)(void* device);
};

}  // namespace longpole::recorder::openmp::abi

// What the recorder needs of rocprofiler-sdk's binary interface, versions 0.4 to 1.x. A struct ends
// at the last field that is read. tests/rocm/check_headers.cpp compares all this with real headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace longpole::recorder::rocm::abi {

using Handle = uint64_t;
using Status = int32_t;
inline constexpr Status kSuccess = 0;

inline constexpr int32_t kEnter = 1, kExit = 2;
inline constexpr int32_t kDiscard = 1, kLossless = 2;
inline constexpr uint32_t kTracingCategory = 1;
inline constexpr int32_t kAgentVersion = 1, kGpuAgent = 2;
inline constexpr int32_t kCopyRequest = 10, kDispatchRequest = 11;
inline constexpr int32_t kCodeObjectLoad = 1, kKernelSymbol = 2;
inline constexpr int32_t kStoredInFile = 1, kStoredInMemory = 2;
inline constexpr int32_t kHostToHost = 1, kHostToDevice = 2, kDeviceToHost = 3, kDeviceToDevice = 4;
inline constexpr int32_t kScratchAlloc = 1, kScratchFree = 2, kScratchReclaim = 3;

// A call's payload is its size, a union of arguments, and a union of results of this size.
inline constexpr size_t kArgumentsAt = 8, kHipResultBytes = 24, kOtherResultBytes = 8;

inline constexpr uint64_t kLegacyStream = 1, kPerThreadStream = 2;
inline constexpr uint32_t kNonBlockingStream = 1;
inline constexpr size_t kStreamInLaunchConfig = 32, kUniqueIdBytes = 128;
inline constexpr int32_t kRcclInProgress = 7;

struct ClientId0 {
  const char* name;
};
struct ClientId1 {
  size_t size;
  const char* name;
};
struct ConfigureResult {
  size_t size;
  int (*initialize)(void* finalize_now, void* data);
  void (*finalize)(void* data);
  void* data;
};

// These two are passed by value, so they are whole.
struct Callback0 {
  Handle context;
  uint64_t thread, correlation, external;
  int32_t kind, operation, phase;
  const char* payload;
};
struct Callback1 {
  Handle context;
  uint64_t thread, correlation, external, ancestor;
  int32_t kind, operation, phase;
  const char* payload;
};

struct Agent {
  uint64_t size;
  Handle id;
  int32_t type;
  char unread[228];
  const char *name, *vendor, *product, *model;
  uint32_t node;
};
struct CodeObject {
  uint64_t size, id;
  Handle agent, hsa_agent;
  const char* uri;
  uint64_t load_base, load_size, load_delta;
  int32_t storage;
  const char* memory;
  uint64_t memory_size;
};
struct KernelSymbol {
  uint64_t size, id, code_object;
  const char* name;
  uint64_t object;
  uint32_t unread[4], sgprs, vgprs, accum_vgprs;
};

struct RecordHeader {
  uint32_t category, kind;
  const void* payload;
};
struct RecordStart {
  uint64_t size;
  int32_t kind, operation;
};
struct Dispatch {
  RecordStart head;
  uint64_t correlation, external, thread, start, end, info_size;
  Handle agent, queue;
  uint64_t kernel, dispatch;
  uint32_t scratch_bytes, lds_bytes, workgroup[3], grid[3];
};
struct Copy {
  RecordStart head;
  uint64_t correlation, external, thread, start, end;
  Handle destination, source;
  uint64_t bytes;
};

struct Scratch04 {
  RecordStart head;
  Handle agent, queue;
  uint64_t thread, start, end;
};
struct Scratch06 {
  RecordStart head;
  uint64_t correlation[2];
  Handle agent, queue;
  uint64_t thread, start, end;
};
struct Scratch1 {
  RecordStart head;
  uint64_t correlation[3];
  Handle agent, queue;
  uint64_t thread, start, end;
};

// Until 0.5, one record gives a whole paging event, and names GPUs by their node.
struct Paging04 {
  enum : int32_t { kMigrate = 1, kFault, kSuspend, kUnmap };
  static constexpr size_t kBytes = 136;
  RecordStart head;
  uint64_t start, end;
  uint32_t pid;
  union {
    struct {
      uint64_t first, last;
      uint32_t from, to;
    } migrate;
    struct {
      uint32_t flags, node;
    } fault_or_suspend;
    struct {
      uint32_t node;
      uint64_t first, last;
    } unmap;
  };
};
// In 0.6 its start and end come apart.
struct Paging06 {
  enum Step : int32_t {
    kMigrate = 1,
    kMigrated,
    kFault,
    kFaulted,
    kEvict,
    kRestore,
    kUnmap,
    kDropped
  };
  RecordStart head;
  uint64_t time;
  uint32_t pid;
  union {
    struct {
      uint64_t first, last;
      Handle from, to;
    } migrate;
    struct {
      uint32_t flags;
      Handle agent;
      uint64_t address;
    } fault_or_restore;
    Handle evicted;
    struct {
      uint64_t first, last;
      Handle agent;
    } unmap;
    uint32_t dropped;
  };
};
// From 1.0 each has a kind of its own.
struct Migration1 {
  RecordStart head;
  uint64_t start, end;
  uint32_t pid;
  uint64_t first, last;
  Handle from, to;
};
struct FaultOrEviction1 {
  RecordStart head;
  uint64_t start, end;
  uint32_t pid;
  Handle agent;
};
struct Unmap1 {
  RecordStart head;
  uint64_t time;
  uint32_t pid;
  Handle agent;
  uint64_t first, last;
};
struct Dropped1 {
  RecordStart head;
  uint64_t time;
  uint32_t pid, count;
};

// What libroctx64 gives a tracer.
inline constexpr uint32_t kRoctxDomain = 6;
struct RoctxArguments {
  const char* message;
  uint64_t id;
};

using AgentsCallback = Status(int32_t version, const Agent* const* agents, size_t count, void*);
using BufferCallback = void(Handle context, Handle buffer, const RecordHeader* const* headers,
                            size_t count, void* data, uint64_t dropped_so_far);
using RequestCallback = int(uint64_t thread, Handle context, int32_t kind, int32_t operation,
                            uint64_t correlation, uint64_t* external, void* data);

}  // namespace longpole::recorder::rocm::abi

#pragma once

#include <cupti.h>
#include <dlfcn.h>

#include <string>

namespace longpole::recorder::cuda {

// CUPTI's records only grow at the end, so the layouts of CUDA 12.0 fit all later ones.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using FillRecord = CUpti_ActivityMemset4;
using OverheadRecord = CUpti_ActivityOverhead;
using PagingRecord = CUpti_ActivityUnifiedMemoryCounter2;

// clang-format off
#define LONGPOLE_CUPTI_FUNCTIONS(each)             \
  each(cuptiActivityConfigureUnifiedMemoryCounter) \
  each(cuptiActivityDisable)                       \
  each(cuptiActivityEnable)                        \
  each(cuptiActivityFlushAll)                      \
  each(cuptiActivityGetNextRecord)                 \
  each(cuptiActivityGetNumDroppedRecords)          \
  each(cuptiActivityRegisterCallbacks)             \
  each(cuptiActivitySetAttribute)                  \
  each(cuptiEnableCallback)                        \
  each(cuptiGetCallbackName)                       \
  each(cuptiGetContextId)                          \
  each(cuptiGetDeviceId)                           \
  each(cuptiGetGraphNodeId)                        \
  each(cuptiGetResultString)                       \
  each(cuptiGetStreamIdEx)                         \
  each(cuptiGetTimestamp)                          \
  each(cuptiGetVersion)                            \
  each(cuptiSetThreadIdType)                       \
  each(cuptiSubscribe)                             \
  each(cuptiUnsubscribe)
// clang-format on

struct Cupti {
#define LONGPOLE_DECLARE(name) decltype(&::name) name = nullptr;
  LONGPOLE_CUPTI_FUNCTIONS(LONGPOLE_DECLARE)
#undef LONGPOLE_DECLARE

  std::string describe(CUptiResult result) const;
};

// Any of these may be null.
struct Driver {
  CUresult (*version)(int*) = nullptr;
  CUresult (*device_name)(char*, int, CUdevice) = nullptr;
  CUresult (*device_bus_id)(char*, int, CUdevice) = nullptr;
  CUresult (*graph_nodes)(CUgraph, CUgraphNode*, size_t*) = nullptr;
  CUresult (*graph_edges)(CUgraph, CUgraphNode*, CUgraphNode*, size_t*) = nullptr;
  CUresult (*graph_edges_with_data)(CUgraph, CUgraphNode*, CUgraphNode*, CUgraphEdgeData*,
                                    size_t*) = nullptr;
  CUresult (*node_type)(CUgraphNode, CUgraphNodeType*) = nullptr;
};

inline constinit Cupti cupti;
inline constinit Driver driver;

template <class Function>
bool bind(void* library, const char* name, Function& function) {
  function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  return function != nullptr;
}

// Fills `cupti` and `driver`. Gives the reason if there is no CUPTI that can be used.
std::string open_libraries();

// The function that a caller would have got, had this library not defined one of that name.
void* function_behind(const char* name, const void* caller);

}  // namespace longpole::recorder::cuda

// Compiles only if the recorder's declarations agree with rocprofiler-sdk's headers. Triton ships a
// part of them. calls.inc has a line for each call that the recorder or the headers know.
#include <hip/hip_runtime_api.h>
// After the above.
#include <hip/hip_deprecated.h>
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/version.h>

#include "abi.hpp"
#include "signatures.hpp"

using namespace longpole::recorder::rocm;
using namespace longpole::recorder::rocm::abi;

#define VERSION (ROCPROFILER_VERSION_MAJOR * 100 + ROCPROFILER_VERSION_MINOR)
#define WHOLE_SDK __has_include(<rocprofiler-sdk/context.h>)
#define VALUE(ours, theirs) static_assert(int64_t{ours} == ROCPROFILER_##theirs)
#define FIELD(ours, theirs)                                         \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(((Ours*)0)->ours) == sizeof(((Theirs*)0)->theirs))
#define STRUCT(ours, theirs, ...)            \
  namespace check_##ours##_##theirs {        \
    using Ours = ours;                       \
    using Theirs = rocprofiler_##theirs##_t; \
    __VA_ARGS__;                             \
  }
#define RECORD(ours, theirs, ...)                                                                \
  STRUCT(ours, buffer_tracing_##theirs##_record, FIELD(head.size, size); FIELD(head.kind, kind); \
         FIELD(head.operation, operation); __VA_ARGS__)
#define TIMES                    \
  FIELD(start, start_timestamp); \
  FIELD(end, end_timestamp)

VALUE(kSuccess, STATUS_SUCCESS);
VALUE(kEnter, CALLBACK_PHASE_ENTER);
VALUE(kEnter, CALLBACK_PHASE_LOAD);
VALUE(kExit, CALLBACK_PHASE_EXIT);
VALUE(kDiscard, BUFFER_POLICY_DISCARD);
VALUE(kLossless, BUFFER_POLICY_LOSSLESS);
VALUE(kTracingCategory, BUFFER_CATEGORY_TRACING);
VALUE(kAgentVersion, AGENT_INFO_VERSION_0);
VALUE(kGpuAgent, AGENT_TYPE_GPU);
VALUE(kCopyRequest, EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
VALUE(kDispatchRequest, EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
VALUE(kCodeObjectLoad, CODE_OBJECT_LOAD);
VALUE(kKernelSymbol, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
VALUE(kStoredInFile, CODE_OBJECT_STORAGE_TYPE_FILE);
VALUE(kStoredInMemory, CODE_OBJECT_STORAGE_TYPE_MEMORY);
VALUE(kHostToHost, MEMORY_COPY_HOST_TO_HOST);
VALUE(kHostToDevice, MEMORY_COPY_HOST_TO_DEVICE);
VALUE(kDeviceToHost, MEMORY_COPY_DEVICE_TO_HOST);
VALUE(kDeviceToDevice, MEMORY_COPY_DEVICE_TO_DEVICE);
VALUE(kScratchAlloc, SCRATCH_MEMORY_ALLOC);
VALUE(kScratchFree, SCRATCH_MEMORY_FREE);
VALUE(kScratchReclaim, SCRATCH_MEMORY_ASYNC_RECLAIM);
static_assert(kNonBlockingStream == hipStreamNonBlocking);

template <class Payload>
constexpr bool has_result_of(size_t bytes) {
  return offsetof(Payload, args) == kArgumentsAt &&
         offsetof(Payload, retval) + bytes == sizeof(Payload);
}
static_assert(has_result_of<rocprofiler_callback_tracing_hip_api_data_t>(kHipResultBytes));
static_assert(has_result_of<rocprofiler_callback_tracing_marker_api_data_t>(kOtherResultBytes));

#if VERSION < 100
using Callback = Callback0;
using ClientId = ClientId0;
#else
using Callback = Callback1;
using ClientId = ClientId1;
#endif
STRUCT(ClientId, client_id, FIELD(name, name))
STRUCT(ConfigureResult, tool_configure_result, FIELD(size, size); FIELD(initialize, initialize);
       FIELD(finalize, finalize); FIELD(data, tool_data))
STRUCT(Callback, callback_tracing_record, static_assert(sizeof(Ours) == sizeof(Theirs));
       FIELD(correlation, correlation_id.internal); FIELD(kind, kind); FIELD(operation, operation);
       FIELD(phase, phase); FIELD(payload, payload))
STRUCT(Agent, agent_v0, static_assert(sizeof(Ours) <= sizeof(Theirs)); FIELD(size, size);
       FIELD(id, id); FIELD(type, type); FIELD(name, name); FIELD(product, product_name);
       FIELD(node, node_id))
STRUCT(CodeObject, callback_tracing_code_object_load_data, FIELD(id, code_object_id);
       FIELD(uri, uri); FIELD(storage, storage_type); FIELD(memory, memory_base);
       FIELD(memory_size, memory_size))
STRUCT(KernelSymbol, callback_tracing_code_object_kernel_symbol_register_data, FIELD(id, kernel_id);
       FIELD(code_object, code_object_id); FIELD(name, kernel_name); FIELD(sgprs, sgpr_count);
       FIELD(vgprs, arch_vgpr_count); FIELD(accum_vgprs, accum_vgpr_count))
STRUCT(RecordHeader, record_header, FIELD(category, category); FIELD(kind, kind);
       FIELD(payload, payload))
RECORD(Dispatch, kernel_dispatch, TIMES; FIELD(correlation, correlation_id.internal);
       FIELD(external, correlation_id.external); FIELD(agent, dispatch_info.agent_id);
       FIELD(queue, dispatch_info.queue_id); FIELD(kernel, dispatch_info.kernel_id);
       FIELD(scratch_bytes, dispatch_info.private_segment_size);
       FIELD(lds_bytes, dispatch_info.group_segment_size);
       FIELD(workgroup, dispatch_info.workgroup_size); FIELD(grid, dispatch_info.grid_size))

#if WHOLE_SDK
RECORD(Copy, memory_copy, TIMES; FIELD(correlation, correlation_id.internal);
       FIELD(external, correlation_id.external); FIELD(destination, dst_agent_id);
       FIELD(source, src_agent_id); FIELD(bytes, bytes))
#if VERSION < 6
using Scratch = Scratch04;
VALUE(Paging04::kMigrate, PAGE_MIGRATION_PAGE_MIGRATE);
VALUE(Paging04::kFault, PAGE_MIGRATION_PAGE_FAULT);
VALUE(Paging04::kSuspend, PAGE_MIGRATION_QUEUE_SUSPEND);
VALUE(Paging04::kUnmap, PAGE_MIGRATION_UNMAP_FROM_GPU);
RECORD(Paging04, page_migration, static_assert(sizeof(Theirs) == Ours::kBytes); TIMES;
       FIELD(migrate.first, page_migrate.start_addr); FIELD(migrate.last, page_migrate.end_addr);
       FIELD(migrate.from, page_migrate.from_node); FIELD(migrate.to, page_migrate.to_node);
       FIELD(fault_or_suspend.node, page_fault.node_id);
       FIELD(fault_or_suspend.node, queue_suspend.node_id);
       FIELD(unmap.node, unmap_from_gpu.node_id); FIELD(unmap.first, unmap_from_gpu.start_addr);
       FIELD(unmap.last, unmap_from_gpu.end_addr))
#elif VERSION < 100
using Scratch = Scratch06;
VALUE(Paging06::kMigrate, PAGE_MIGRATION_PAGE_MIGRATE_START);
VALUE(Paging06::kMigrated, PAGE_MIGRATION_PAGE_MIGRATE_END);
VALUE(Paging06::kFault, PAGE_MIGRATION_PAGE_FAULT_START);
VALUE(Paging06::kFaulted, PAGE_MIGRATION_PAGE_FAULT_END);
VALUE(Paging06::kEvict, PAGE_MIGRATION_QUEUE_EVICTION);
VALUE(Paging06::kRestore, PAGE_MIGRATION_QUEUE_RESTORE);
VALUE(Paging06::kUnmap, PAGE_MIGRATION_UNMAP_FROM_GPU);
VALUE(Paging06::kDropped, PAGE_MIGRATION_DROPPED_EVENT);
RECORD(Paging06, page_migration, static_assert(sizeof(Theirs) != Paging04::kBytes);
       FIELD(time, timestamp); FIELD(migrate.first, args.page_migrate_start.start_addr);
       FIELD(migrate.first, args.page_migrate_end.start_addr);
       FIELD(migrate.last, args.page_migrate_end.end_addr);
       FIELD(migrate.from, args.page_migrate_end.from_agent);
       FIELD(migrate.to, args.page_migrate_end.to_agent);
       FIELD(fault_or_restore.address, args.page_fault_start.address);
       FIELD(fault_or_restore.address, args.page_fault_end.address);
       FIELD(fault_or_restore.agent, args.page_fault_start.agent_id);
       FIELD(fault_or_restore.agent, args.page_fault_end.agent_id);
       FIELD(fault_or_restore.agent, args.queue_restore.agent_id);
       FIELD(evicted, args.queue_eviction.agent_id);
       FIELD(unmap.first, args.unmap_from_gpu.start_addr);
       FIELD(unmap.last, args.unmap_from_gpu.end_addr);
       FIELD(unmap.agent, args.unmap_from_gpu.agent_id);
       FIELD(dropped, args.dropped_event.dropped_events_count))
#else
using Scratch = Scratch1;
RECORD(Migration1, kfd_page_migrate, TIMES; FIELD(first, start_address); FIELD(last, end_address);
       FIELD(from, src_agent); FIELD(to, dst_agent))
RECORD(FaultOrEviction1, kfd_page_fault, TIMES; FIELD(agent, agent_id))
RECORD(FaultOrEviction1, kfd_queue, TIMES; FIELD(agent, agent_id))
RECORD(Unmap1, kfd_event_unmap_from_gpu, FIELD(time, timestamp); FIELD(agent, agent_id);
       FIELD(first, start_address); FIELD(last, end_address))
RECORD(Dropped1, kfd_event_dropped_events, FIELD(count, count))
#endif
RECORD(Scratch, scratch_memory, TIMES; FIELD(agent, agent_id))
#endif

template <class Signature, size_t count>
constexpr Signature find(const Signature (&signatures)[count], std::string_view name) {
  if (name.ends_with("_spt")) name.remove_suffix(4);
  for (const Signature& signature : signatures)
    if (signature.name == name) return signature;
  return {};
}

// Where a call's struct has a member, or kAbsent.
#define AT(member)                                                           \
  []<class Type>(Type* call) -> int {                                        \
    if constexpr (requires { call->member; }) return offsetof(Type, member); \
    return kAbsent;                                                          \
  }(call)
constexpr int either(int first, int second) { return first == kAbsent ? second : first; }

template <class Call>
constexpr bool agrees(HipSignature ours, Call* call) {
  if (ours.effect == Effect::SUBMIT_BY_CONFIG) {
    if constexpr (requires { call->config; }) {
      using Config = std::remove_cvref_t<decltype(*call->config)>;
      const int stream = [](Config* call) { return either(AT(stream), AT(hStream)); }(nullptr);
      return AT(config) == 0 && stream == kStreamInLaunchConfig;
    }
    return false;
  }
  if (ours.effect == Effect::SET_DEVICE) return AT(deviceId) == 0;
  return ours.stream == AT(stream) && ours.event == either(AT(event), AT(stopEvent)) &&
         (ours.effect != Effect::CREATE_STREAM || ours.flags == AT(flags));
}

template <class Call>
constexpr bool agrees(RcclSignature ours, Call* call) {
  const int details[] = {kAbsent, AT(stream), AT(commId), AT(ndev), AT(color), kAbsent};
  return ours.communicator == either(AT(newcomm), either(AT(comm), AT(comms))) &&
         ours.detail == details[static_cast<int>(ours.effect)] &&
         (ours.effect != RcclEffect::SPLIT || ours.parent == AT(comm));
}

// A header may leave a call out, by the version of the runtime.
#define CALL(arguments, signatures, name)                                                     \
  static_assert(                                                                              \
      []<class Arguments>(Arguments* all) {                                                   \
        if constexpr (requires { all->name; })                                                \
          return agrees(find(signatures, #name), static_cast<decltype(all->name)*>(nullptr)); \
        return true;                                                                          \
      }(static_cast<arguments*>(nullptr)),                                                    \
      #name);
#define HIP(name) CALL(rocprofiler_hip_api_args_t, kHipSignatures, name)
#if WHOLE_SDK && VERSION >= 5
#define RCCL(name) CALL(rocprofiler_rccl_api_args_t, kRcclSignatures, name)
static_assert(has_result_of<rocprofiler_callback_tracing_rccl_api_data_t>(kOtherResultBytes));
static_assert(sizeof(ncclUniqueId) == kUniqueIdBytes && ncclInProgress == kRcclInProgress);
#else
#define RCCL(name)
#endif
#include "calls.inc"

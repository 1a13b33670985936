// Compiles only if our declarations of OpenMP's tool interface agree with a runtime's header.

#include <omp-tools.h>

#include <type_traits>

#include "openmp/abi.hpp"

using namespace longpole::recorder::openmp::abi;

#define VALUE(ours, theirs) static_assert(int(ours) == int(ompt_##theirs))
#define CALLBACK(ours, theirs) VALUE(ours, callback_##theirs)
#define FIELD(Ours, ours, Theirs, theirs)                           \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(std::declval<Ours>().ours) == sizeof(std::declval<Theirs>().theirs))
#define RECORD(ours, theirs) FIELD(Record, ours, ompt_record_ompt_t, theirs)

CALLBACK(THREAD_END, thread_end);
CALLBACK(PARALLEL_BEGIN, parallel_begin);
CALLBACK(PARALLEL_END, parallel_end);
CALLBACK(TASK_CREATE, task_create);
CALLBACK(TASK_SCHEDULE, task_schedule);
CALLBACK(IMPLICIT_TASK, implicit_task);
CALLBACK(TARGET, target);
CALLBACK(TARGET_DATA_OP, target_data_op);
CALLBACK(TARGET_SUBMIT, target_submit);
CALLBACK(DEVICE_INITIALIZE, device_initialize);
CALLBACK(DEVICE_FINALIZE, device_finalize);
CALLBACK(SYNC_REGION_WAIT, sync_region_wait);
CALLBACK(MUTEX_RELEASED, mutex_released);
CALLBACK(DEPENDENCES, dependences);
CALLBACK(WORK, work);
CALLBACK(MASKED, masked);
CALLBACK(SYNC_REGION, sync_region);
CALLBACK(MUTEX_ACQUIRE, mutex_acquire);
CALLBACK(MUTEX_ACQUIRED, mutex_acquired);
CALLBACK(NEST_LOCK, nest_lock);
CALLBACK(REDUCTION, reduction);
CALLBACK(DISPATCH, dispatch);
CALLBACK(TARGET_EMI, target_emi);
CALLBACK(TARGET_DATA_OP_EMI, target_data_op_emi);
CALLBACK(TARGET_SUBMIT_EMI, target_submit_emi);

VALUE(kSetSometimes, set_sometimes);
VALUE(kBegin, scope_begin);
VALUE(kEnd, scope_end);
VALUE(kBegin | kEnd, scope_beginend);
VALUE(kLeague, parallel_league);
VALUE(kInitialTask, task_initial);
VALUE(kTargetTask, task_target);
VALUE(kTaskwaitTask, task_taskwait);
VALUE(kUntiedTask, task_untied);

VALUE(Sync::ANY_IMPLICIT_BARRIER, sync_region_barrier_implicit);
VALUE(Sync::TASKWAIT, sync_region_taskwait);
VALUE(Sync::TASKGROUP, sync_region_taskgroup);
VALUE(Sync::REDUCTION, sync_region_reduction);
VALUE(Sync::WORKSHARE_BARRIER, sync_region_barrier_implicit_workshare);
VALUE(Sync::PARALLEL_BARRIER, sync_region_barrier_implicit_parallel);
VALUE(Sync::TEAMS_BARRIER, sync_region_barrier_teams);
VALUE(Work::SECTIONS, work_sections);
VALUE(Work::SINGLE_EXECUTOR, work_single_executor);
VALUE(Work::SINGLE_OTHER, work_single_other);
VALUE(Work::WORKSHARE, work_workshare);
VALUE(Work::DISTRIBUTE, work_distribute);
VALUE(Work::TASKLOOP, work_taskloop);
VALUE(Work::SCOPE, work_scope);
VALUE(TaskStatus::COMPLETE, task_complete);
VALUE(TaskStatus::CANCEL, task_cancel);
VALUE(TaskStatus::DETACH, task_detach);
VALUE(TaskStatus::EARLY_FULFILL, task_early_fulfill);
VALUE(TaskStatus::LATE_FULFILL, task_late_fulfill);
VALUE(TaskStatus::TASKWAIT_COMPLETE, taskwait_complete);
VALUE(Mutex::TEST_LOCK, mutex_test_lock);
VALUE(Mutex::NEST_LOCK, mutex_nest_lock);
VALUE(Mutex::TEST_NEST_LOCK, mutex_test_nest_lock);
VALUE(Mutex::CRITICAL, mutex_critical);
VALUE(Mutex::ATOMIC, mutex_atomic);
VALUE(Mutex::ORDERED, mutex_ordered);
VALUE(Access::IN, dependence_type_in);
VALUE(Access::SOURCE, dependence_type_source);
VALUE(Access::SINK, dependence_type_sink);
VALUE(Access::INOUTSET, dependence_type_inoutset);
VALUE(Access::OUT_ALL_MEMORY, dependence_type_out_all_memory);
VALUE(Access::INOUT_ALL_MEMORY, dependence_type_inout_all_memory);
VALUE(Target::ENTER_DATA, target_enter_data);
VALUE(Target::EXIT_DATA, target_exit_data);
VALUE(Target::UPDATE, target_update);
VALUE(int(Target::UPDATE) | kNowaitTarget, target_update_nowait);
VALUE(DataOp::ALLOC, target_data_alloc);
VALUE(DataOp::TO_DEVICE, target_data_transfer_to_device);
VALUE(DataOp::FROM_DEVICE, target_data_transfer_from_device);
VALUE(DataOp::DELETE, target_data_delete);
VALUE(int(DataOp::DELETE) | kAsyncDataOp, target_data_delete_async);

static_assert(sizeof(Data) == sizeof(ompt_data_t));
static_assert(sizeof(Dependence) == sizeof(ompt_dependence_t));
FIELD(Dependence, access, ompt_dependence_t, dependence_type);
FIELD(Tool, finalize, ompt_start_tool_result_t, finalize);
FIELD(Tool, tool_data, ompt_start_tool_result_t, tool_data);
RECORD(type, type);
RECORD(time, time);
RECORD(data_op.host_op_id, record.target_data_op.host_op_id);
RECORD(data_op.operation, record.target_data_op.optype);
RECORD(data_op.bytes, record.target_data_op.bytes);
RECORD(data_op.end_time, record.target_data_op.end_time);
RECORD(kernel.host_op_id, record.target_kernel.host_op_id);
RECORD(kernel.end_time, record.target_kernel.end_time);

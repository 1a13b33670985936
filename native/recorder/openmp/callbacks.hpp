#pragma once

// What the runtime calls, with the arguments that OpenMP specifies.

#include "openmp/thread.hpp"

namespace longpole::recorder::openmp {

using abi::Data;

void on_thread_end(Data* thread);
void on_parallel_begin(Data* task, const void* frame, Data* parallel, unsigned wanted_threads,
                       int flags, const void* code);
void on_parallel_end(Data* parallel, Data* task, int flags, const void* code);
void on_implicit_task(int endpoint, Data* parallel, Data* task, unsigned threads, unsigned index,
                      int flags);
void on_work(abi::Work work, int endpoint, Data* parallel, Data* task, uint64_t count,
             const void* code);
void on_masked(int endpoint, Data* parallel, Data* task, const void* code);
void on_sync_region(abi::Sync sync, int endpoint, Data* parallel, Data* task, const void* code);
void on_sync_region_wait(abi::Sync sync, int endpoint, Data* parallel, Data* task,
                         const void* code);

void on_task_create(Data* parent, const void* frame, Data* task, int flags, int has_dependences,
                    const void* code);
void on_dependences(Data* task, const abi::Dependence* dependences, int count);
void on_task_schedule(Data* prior, abi::TaskStatus status, Data* next);

void on_mutex_acquire(abi::Mutex mutex, unsigned hint, unsigned implementation, uint64_t id,
                      const void* code);
void on_mutex_acquired(abi::Mutex mutex, uint64_t id, const void* code);
void on_mutex_released(abi::Mutex mutex, uint64_t id, const void* code);
void on_nest_lock(int endpoint, uint64_t id, const void* code);
void give_up_lock(Thread& thread);

void on_target(int target, int endpoint, int device, Data* task, Data* target_task,
               Data* target_data, const void* code);
void on_data_op(int endpoint, Data* target_task, Data* target_data, uint64_t* operation_id,
                int operation, void* source, int source_device, void* destination,
                int destination_device, size_t bytes, const void* code);
void on_submit(int endpoint, Data* target_data, uint64_t* operation_id, unsigned teams);

void on_device_initialize(int number, const char* type, void* device, abi::Lookup lookup,
                          const char* documentation);
void on_device_finalize(int number);

}  // namespace longpole::recorder::openmp

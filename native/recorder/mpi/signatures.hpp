#pragma once

// The functions that are recorded. Those that only ask about or build local objects are not.

#include "mpi/handlers.hpp"

namespace longpole::recorder::mpi {

// clang-format off
#define ONE(name, ...) Signature{"MPI_" #name, __VA_ARGS__}
// With its form for large counts.
#define TWO(name, handler, arguments, traits, ...) \
  ONE(name, handler, arguments, traits __VA_OPT__(,) __VA_ARGS__), \
  ONE(name##_c, handler, arguments, traits | LARGE __VA_OPT__(,) __VA_ARGS__)
#define SEND(Name, name) \
  TWO(Name, send, "buffer count type dest tag comm", 0), \
  TWO(I##name, post, "buffer count type dest tag comm request", 0), \
  TWO(Name##_init, post, "buffer count type dest tag comm request", PERSISTENT)
#define COLLECTIVE(Name, name, kind, arguments, traits) \
  TWO(Name, collective, arguments " comm", traits, CollectiveKind::kind), \
  TWO(I##name, collective, arguments " comm request", traits, CollectiveKind::kind), \
  TWO(Name##_init, collective, arguments " comm info request", traits | PERSISTENT, CollectiveKind::kind)
#define WITH_NEIGHBOURS(Name, name, kind, arguments) \
  COLLECTIVE(Name, name, kind, arguments, 0), \
  COLLECTIVE(Neighbor_##name, neighbor_##name, kind, arguments, AMONG_NEIGHBOURS)
#define ACCESS(Name, name, arguments) \
  TWO(Name, access_window, "origin origin_count origin_type " arguments " win", 0), \
  TWO(R##name, access_window, "origin origin_count origin_type " arguments " win request", 0)
#define TRANSFER(name, place) \
  TWO(File_##name, access_file, "file " place "buffer count type status", 0), \
  TWO(File_i##name, access_file, "file " place "buffer count type request", 0)
#define SPLIT_TRANSFER(name, place) \
  TWO(File_##name##_begin, access_file, "file " place "buffer count type", 0), \
  ONE(File_##name##_end, access_file, "file buffer end_status")
#define TRANSFERS(verb) \
  TRANSFER(verb, ""), TRANSFER(verb##_all, ""), TRANSFER(verb##_shared, ""), \
  TRANSFER(verb##_at, "offset "), TRANSFER(verb##_at_all, "offset "), \
  TWO(File_##verb##_ordered, access_file, "file buffer count type status", 0), \
  SPLIT_TRANSFER(verb##_all, ""), SPLIT_TRANSFER(verb##_ordered, ""), SPLIT_TRANSFER(verb##_at_all, "offset ")

// Sizes that hold for both buffers have the roles of the first. `object` is what is made or freed.
constexpr Signature kSignatures[] = {
  ONE(Init, init, "argc argv"),
  ONE(Init_thread, init, "argc argv required provided"),
  ONE(Finalize, finalize, ""),
  ONE(Abort, plain, "comm code"),
  ONE(Session_init, init_session, "info handler object"),
  ONE(Session_finalize, finalize_session, "object"),

  SEND(Send, send), SEND(Bsend, bsend), SEND(Ssend, ssend), SEND(Rsend, rsend),
  TWO(Recv, receive, "buffer count type source recvtag comm status", 0),
  TWO(Irecv, post, "buffer count type source recvtag comm request", 0),
  TWO(Recv_init, post, "buffer count type source recvtag comm request", PERSISTENT),
  TWO(Sendrecv, receive, "buffer count type dest tag recvbuf recvcount recvtype source recvtag comm status", 0),
  TWO(Isendrecv, post, "buffer count type dest tag recvbuf recvcount recvtype source recvtag comm request", 0),
  TWO(Sendrecv_replace, receive, "buffer count type dest tag source recvtag comm status", 0),
  TWO(Isendrecv_replace, post, "buffer count type dest tag source recvtag comm request", 0),
  ONE(Psend_init, post, "buffer partitions count type dest tag comm info request", LARGE | PERSISTENT),
  ONE(Precv_init, post, "buffer partitions count type source recvtag comm info request", LARGE | PERSISTENT),
  ONE(Pready, plain, "partition request"),
  ONE(Pready_range, plain, "first last request"),
  ONE(Pready_list, plain, "length list request"),
  ONE(Parrived, poll, "request partition flag"),
  ONE(Probe, plain, "source recvtag comm status"),
  ONE(Iprobe, poll, "source recvtag comm flag status"),
  ONE(Mprobe, match, "source recvtag comm message status"),
  ONE(Improbe, match, "source recvtag comm flag message status"),
  TWO(Mrecv, receive_matched, "buffer count type message status", 0),
  TWO(Imrecv, receive_matched, "buffer count type message request", 0),
  TWO(Buffer_detach, plain, "buffer size", 0),

  ONE(Start, start, "request"),
  ONE(Startall, start, "count request"),
  ONE(Wait, complete, "request status"),
  ONE(Waitall, complete, "count request statuses"),
  ONE(Waitany, complete, "count request index status"),
  ONE(Waitsome, complete, "count request outcount indices statuses"),
  ONE(Test, complete, "request flag status"),
  ONE(Testall, complete, "count request flag statuses"),
  ONE(Testany, complete, "count request index flag status"),
  ONE(Testsome, complete, "count request outcount indices statuses"),
  ONE(Request_get_status, poll, "request flag status"),
  ONE(Cancel, cancel, "request"),
  ONE(Request_free, free_request, "request"),

  ONE(Barrier, collective, "comm", 0, CollectiveKind::BARRIER),
  ONE(Ibarrier, collective, "comm request", 0, CollectiveKind::BARRIER),
  ONE(Barrier_init, collective, "comm info request", PERSISTENT, CollectiveKind::BARRIER),
  COLLECTIVE(Bcast, bcast, BCAST, "buffer count type root", 0),
  COLLECTIVE(Gather, gather, GATHER, "buffer count type recvbuf recvcount recvtype root", 0),
  COLLECTIVE(Gatherv, gatherv, GATHERV, "buffer count type recvbuf recvcounts places recvtype root", 0),
  COLLECTIVE(Scatter, scatter, SCATTER, "buffer count type recvbuf recvcount recvtype root", 0),
  COLLECTIVE(Scatterv, scatterv, SCATTERV, "buffer counts places type recvbuf recvcount recvtype root", 0),
  WITH_NEIGHBOURS(Allgather, allgather, ALLGATHER, "buffer count type recvbuf recvcount recvtype"),
  WITH_NEIGHBOURS(Allgatherv, allgatherv, ALLGATHERV, "buffer count type recvbuf recvcounts places recvtype"),
  WITH_NEIGHBOURS(Alltoall, alltoall, ALLTOALL, "buffer count type recvbuf recvcount recvtype"),
  WITH_NEIGHBOURS(Alltoallv, alltoallv, ALLTOALLV, "buffer counts places type recvbuf recvcounts places recvtype"),
  WITH_NEIGHBOURS(Alltoallw, alltoallw, ALLTOALLW, "buffer counts places types recvbuf recvcounts places recvtypes"),
  COLLECTIVE(Reduce, reduce, REDUCE, "buffer recvbuf count type op root", 0),
  COLLECTIVE(Allreduce, allreduce, ALLREDUCE, "buffer recvbuf count type op", 0),
  COLLECTIVE(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, "buffer recvbuf counts type op", 0),
  COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER_BLOCK, "buffer recvbuf count type op", 0),
  COLLECTIVE(Scan, scan, SCAN, "buffer recvbuf count type op", 0),
  COLLECTIVE(Exscan, exscan, EXSCAN, "buffer recvbuf count type op", 0),

  ONE(Comm_dup, duplicate, "comm object"),
  ONE(Comm_dup_with_info, duplicate, "comm info object"),
  ONE(Comm_idup, duplicate, "comm object request"),
  ONE(Comm_idup_with_info, duplicate, "comm info object request"),
  ONE(Comm_create, derive, "comm group object"),
  ONE(Comm_split, derive, "comm color key object"),
  ONE(Comm_split_type, derive, "comm split_type key info object"),
  ONE(Cart_create, derive, "comm dimensions sizes periods reorder object"),
  ONE(Cart_sub, derive, "comm remain object"),
  ONE(Graph_create, derive, "comm nodes ends edges reorder object"),
  ONE(Dist_graph_create, derive, "comm nodes sources degrees targets weights info reorder object"),
  ONE(Dist_graph_create_adjacent, derive, "comm indegree sources weights outdegree targets weights info reorder object"),
  ONE(Intercomm_merge, derive, "comm high object"),
  ONE(Comm_create_group, assemble, "comm group tag object"),
  ONE(Comm_create_from_group, assemble, "group name info handler object"),
  ONE(Intercomm_create, assemble, "local leader bridge remote_leader leaders_tag object"),
  ONE(Intercomm_create_from_groups, assemble, "group leader remote remote_leader name info handler object"),
  ONE(Comm_accept, assemble, "port info root local object"),
  ONE(Comm_connect, assemble, "port info root local object"),
  ONE(Comm_join, assemble, "socket object"),
  ONE(Comm_spawn, assemble, "command argv processes info root local object errors"),
  ONE(Comm_spawn_multiple, assemble, "count commands argvs processes infos root local object errors"),
  ONE(Comm_set_name, name_communicator, "comm name"),
  ONE(Comm_free, free_communicator, "object"),
  ONE(Comm_disconnect, free_communicator, "object"),

  TWO(Win_create, create_window, "base size unit info comm object", 0, CollectiveKind::CREATE_HANDLE),
  ONE(Win_create_dynamic, create_window, "info comm object", 0, CollectiveKind::CREATE_HANDLE),
  TWO(Win_allocate, create_window, "size unit info comm base object", 0, CollectiveKind::CREATE_HANDLE_AND_ALLOCATE),
  TWO(Win_allocate_shared, create_window, "size unit info comm base object", 0, CollectiveKind::CREATE_HANDLE_AND_ALLOCATE),
  ONE(Win_free, free_window, "object"),
  ACCESS(Put, put, "target place count type"),
  ACCESS(Get, get, "target place count type"),
  ACCESS(Accumulate, accumulate, "target place count type op"),
  ACCESS(Get_accumulate, get_accumulate, "result result_count result_type target place count type op"),
  ONE(Fetch_and_op, access_window, "origin result type target place op win"),
  ONE(Compare_and_swap, access_window, "origin compare result type target place win"),
  ONE(Win_lock, access_window, "lock_type target assert win"),
  ONE(Win_unlock, access_window, "target win"),
  ONE(Win_flush, access_window, "target win"),
  ONE(Win_flush_local, access_window, "target win"),
  ONE(Win_lock_all, plain, "assert win"),
  ONE(Win_unlock_all, plain, "win"),
  ONE(Win_flush_all, plain, "win"),
  ONE(Win_flush_local_all, plain, "win"),
  ONE(Win_fence, plain, "assert win"),
  ONE(Win_post, plain, "group assert win"),
  ONE(Win_start, plain, "group assert win"),
  ONE(Win_complete, plain, "win"),
  ONE(Win_wait, plain, "win"),
  ONE(Win_test, poll, "win flag"),

  ONE(File_open, open_file, "comm name mode info object"),
  ONE(File_delete, open_file, "name info"),
  ONE(File_close, close_file, "object"),
  ONE(File_sync, access_file, "file"),
  ONE(File_set_size, access_file, "file size"),
  ONE(File_preallocate, access_file, "file size"),
  ONE(File_set_view, access_file, "file offset element pattern representation info"),
  ONE(File_seek_shared, access_file, "file offset whence"),
  TRANSFERS(read), TRANSFERS(write),
};
// clang-format on

#undef ONE
#undef TWO
#undef SEND
#undef COLLECTIVE
#undef WITH_NEIGHBOURS
#undef ACCESS
#undef TRANSFER
#undef SPLIT_TRANSFER
#undef TRANSFERS

}  // namespace longpole::recorder::mpi

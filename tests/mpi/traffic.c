/* Three ranks use all that is recorded. Each writes what it did to FOLDER/RANK, a line a fact.
 * A message carries its sender's rank in the world, so its receiver need not work that out. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { RANKS = 3, ROOM = 64, MANY = 300, THREADS = 3 };

static int rank, left, right, out[ROOM], in[ROOM];
static FILE* ledger;
static MPI_Status statuses[MANY];
static MPI_Request requests[MANY];

static void got(const int* data, int tag, int count) {
  fprintf(ledger, "message %d %d %d\n", data[0], tag, 4 * count);
}

static void got_as(const int* data, const MPI_Status* status) {
  int count;
  MPI_Get_count(status, MPI_INT, &count);
  got(data, status->MPI_TAG, count);
}

static void blocking(void) {
  static char buffer[1024];
  void* detached;
  int size;
  MPI_Buffer_attach(buffer, sizeof buffer);
  MPI_Bsend(out, 1 + rank, MPI_INT, right, 1, WORLD);
  MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
  got(in, 1, 1 + left);
  MPI_Buffer_detach(&detached, &size);

  MPI_Sendrecv(out, 5, MPI_INT, right, 2, in, ROOM, MPI_INT, left, MPI_ANY_TAG, WORLD, statuses);
  got_as(in, statuses);
  in[0] = rank;
  MPI_Sendrecv_replace(in, 6, MPI_INT, left, 3, right, 3, WORLD, MPI_STATUS_IGNORE);
  got(in, 3, 6);

  MPI_Datatype strided;
  MPI_Type_vector(3, 2, 5, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Irecv(in, 2, strided, left, 4, WORLD, requests);
  MPI_Barrier(WORLD);
  fprintf(ledger, "collective barrier -1 0 0\n");
  MPI_Rsend(out, 2, strided, right, 4, WORLD);
  MPI_Type_free(&strided);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  got(in, 4, 12);

  MPI_Irecv(in, 0, MPI_INT, left, 5, WORLD, requests);
  MPI_Ssend(out, 0, MPI_INT, right, 5, WORLD);
  MPI_Wait(requests, statuses);
  got(&left, 5, 0);
}

static void nobody(void) {
  MPI_Message message;
  MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD);
  MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD, statuses);
  MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD, requests);
  MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD, requests + 1);
  requests[2] = MPI_REQUEST_NULL;
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
  MPI_Mprobe(MPI_PROC_NULL, 9, WORLD, &message, statuses);
  MPI_Mrecv(in, 1, MPI_INT, &message, statuses);
  MPI_Sendrecv(out, 2, MPI_INT, rank == 0 ? 1 : MPI_PROC_NULL, 9, in, 2, MPI_INT,
               rank == 1 ? 0 : MPI_PROC_NULL, 9, WORLD, statuses);
  if (rank == 1) got(in, 9, 2);

  int is_cancelled;
  MPI_Irecv(in, 1, MPI_INT, left, 999, WORLD, requests);
  MPI_Cancel(requests);
  MPI_Wait(requests, statuses);
  MPI_Test_cancelled(statuses, &is_cancelled);
  assert(is_cancelled);
}

static void finish_all(int way, int count, MPI_Status* kept) {
  int flag = 0, index, some, indices[MANY];
  MPI_Status* one = kept == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : kept;
  for (int done = 0; done < count;) {
    if (way == 0) MPI_Wait(requests + count - ++done, one);
    if (way == 1) MPI_Waitall(done = count, requests, kept);
    if (way == 2) MPI_Waitany(count, requests, &index, one), ++done;
    if (way == 3) MPI_Waitsome(count, requests, &some, indices, kept), done += some;
    if (way == 4) MPI_Test(requests + done, &flag, one), done += flag;
    if (way == 5) MPI_Testall(count, requests, &flag, kept), done = flag * count;
    if (way == 6) MPI_Testany(count, requests, &index, &flag, one), done += flag;
    if (way == 7) MPI_Testsome(count, requests, &some, indices, kept), done += some;
  }
}

static void nonblocking(void) {
  static int boxes[MANY / 2][8];
  for (int round = 0; round < 17; ++round) {
    const int count = round < 16 ? 3 : MANY / 2, tag = 1000 * (round + 1);
    for (int n = 0; n < count; ++n) {
      MPI_Irecv(boxes[n], 8, MPI_INT, n % 2 ? left : MPI_ANY_SOURCE, tag + n, WORLD,
                requests + 2 * n);
      (n == 1 ? MPI_Issend : MPI_Isend)(out, 1 + n % 8, MPI_INT, right, tag + n, WORLD,
                                        requests + 2 * n + 1);
    }
    finish_all(round < 16 ? round % 8 : 1, 2 * count, round < 8 ? statuses : MPI_STATUSES_IGNORE);
    for (int n = 0; n < count; ++n) got(boxes[n], tag + n, 1 + n % 8);
  }
  MPI_Isend(out, 2, MPI_INT, right, 20, WORLD, requests);
  MPI_Request_free(requests);
  MPI_Recv(in, 2, MPI_INT, left, 20, WORLD, statuses);
  got_as(in, statuses);
}

static void persistent(void) {
  MPI_Send_init(out, 3, MPI_INT, right, 30, WORLD, requests);
  MPI_Recv_init(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 30, WORLD, requests + 1);
  for (int round = 0; round < 4; ++round) {
    round % 2 ? MPI_Startall(2, requests) : MPI_Start(requests + 1) + MPI_Start(requests);
    MPI_Waitall(2, requests, statuses);
    got_as(in, statuses + 1);
    MPI_Waitall(2, requests, statuses);
  }
  MPI_Request_free(requests), MPI_Request_free(requests + 1);
}

static void probes(void) {
  MPI_Message message;
  for (int n = 0; n < 3; ++n) MPI_Isend(out, 2 + n, MPI_INT, right, 40 + n, WORLD, requests + n);
  MPI_Probe(left, 40, WORLD, statuses);
  MPI_Recv(in, ROOM, MPI_INT, left, 40, WORLD, statuses);
  got_as(in, statuses);
  MPI_Mprobe(MPI_ANY_SOURCE, 41, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, ROOM, MPI_INT, &message, MPI_STATUS_IGNORE);
  got(in, 41, 3);
  for (int flag = 0; !flag;) MPI_Improbe(left, MPI_ANY_TAG, WORLD, &flag, &message, statuses);
  MPI_Imrecv(in, ROOM, MPI_INT, &message, requests + 3);
  MPI_Waitall(4, requests, statuses);
  got_as(in, statuses + 3);
}

static void since_mpi_4(void) {
#if MPI_VERSION >= 4
  MPI_Sendrecv_c(out, 7, MPI_INT, right, 50, in, ROOM, MPI_INT, left, 50, WORLD, statuses);
  got_as(in, statuses);
  MPI_Count counts[RANKS] = {1, 2, 3};
  MPI_Aint places[RANKS] = {0, 1, 3};
  MPI_Allgatherv_c(out, rank + 1, MPI_INT, in, counts, places, MPI_INT, WORLD);
  fprintf(ledger, "collective allgatherv -1 %d 24\n", 12 * (rank + 1));
#endif
  MPI_Isendrecv(out, 8, MPI_INT, right, 51, in, 8, MPI_INT, left, 51, WORLD, requests);
  MPI_Wait(requests, statuses);
  got(in, 51, 8);
  MPI_Psend_init(out, 2, 3, MPI_INT, right, 52, WORLD, MPI_INFO_NULL, requests);
  MPI_Precv_init(in, 2, 3, MPI_INT, left, 52, WORLD, MPI_INFO_NULL, requests + 1);
  MPI_Startall(2, requests);
  MPI_Pready_range(0, 1, requests[0]);
  MPI_Waitall(2, requests, statuses);
  got(in, 52, 6);
  MPI_Request_free(requests), MPI_Request_free(requests + 1);
}

static void errors(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  assert(MPI_Send(out, 1, MPI_INT, RANKS, 60, WORLD) != MPI_SUCCESS);
  assert(MPI_Isend(out, 1, MPI_DATATYPE_NULL, right, 60, WORLD, requests) != MPI_SUCCESS);
  assert(MPI_Bcast(in, 1, MPI_INT, RANKS, WORLD) != MPI_SUCCESS);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

#include "collectives.h"
#include "communicators.h"

static void* exchange_often(void* own) {
  const int tag = 100 + (int)(size_t)own;
  int box[4];
  for (int round = 0; round < 50; ++round) {
    MPI_Request pair[2];
    MPI_Irecv(box, 4, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_SELF, pair);
    MPI_Isend(out, 1 + round % 4, MPI_INT, 0, tag, MPI_COMM_SELF, pair + 1);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    got(box, tag, 1 + round % 4);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[THREADS];
  for (size_t n = 0; n < THREADS; ++n) pthread_create(all + n, NULL, exchange_often, (void*)n);
  for (size_t n = 0; n < THREADS; ++n) pthread_join(all[n], NULL);
}

static void windows_and_files(const char* folder) {
  MPI_Comm reversed;
  MPI_Win window;
  int* base;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  MPI_Win_allocate(sizeof in, sizeof(int), MPI_INFO_NULL, reversed, &base, &window);
  MPI_Comm_free(&reversed);
  const int target = RANKS - 1 - right;
  MPI_Win_fence(0, window);
  MPI_Put(out, 3, MPI_INT, target, 0, 3, MPI_INT, window);
  MPI_Put(out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window);
  MPI_Get(in, 5, MPI_INT, target, 8, 5, MPI_INT, window);
  MPI_Win_fence(0, window);
  assert(base[0] == left);
  MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
  MPI_Raccumulate(out, 2, MPI_INT, target, 16, 2, MPI_INT, MPI_SUM, window, requests);
  MPI_Wait(requests, statuses);
  MPI_Fetch_and_op(out, in, MPI_INT, target, 20, MPI_SUM, window);
  MPI_Win_unlock(target, window);
  MPI_Win_free(&window);

  char path[4096];
  MPI_File file;
  snprintf(path, sizeof path, "%s/da\"ta", folder);
  MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_File_iread_at(file, 0, in, 4, MPI_INT, requests);
  MPI_Wait(requests, statuses);
  MPI_File_read_at(file, 100, in, ROOM, MPI_INT, statuses);
  MPI_File_close(&file);
}

static int at_finalize(MPI_Comm self, int key, void* value, void* state) {
  MPI_Sendrecv(out, 1, MPI_INT, right, 70, in, 1, MPI_INT, left, 70, WORLD, statuses);
  got_as(in, statuses);
  return MPI_SUCCESS;
}

int main(int argc, char** argv) {
  int level, key;
  char path[4096];
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  assert(level == MPI_THREAD_MULTIPLE);
  MPI_Comm_rank(WORLD, &rank);
  left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
  for (int n = 0; n < ROOM; ++n) out[n] = rank;
  snprintf(path, sizeof path, "%s/%d", argv[1], rank);
  ledger = fopen(path, "w");
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);

  blocking(), nobody(), nonblocking(), persistent(), probes(), since_mpi_4(), errors();
  collectives(), communicators(), threads(), windows_and_files(argv[1]);
  return MPI_Finalize();
}

/* Prints the nanoseconds that a call of each sort takes on a lone rank, which waits for nobody. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

static int out, in, flag;
static MPI_Request requests[2];
static MPI_Status statuses[2];
static MPI_Win window;
static clockid_t chosen_clock;

static void allreduce(void) { MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD); }

static void barrier(void) { MPI_Barrier(WORLD); }

static void send_and_receive(void) {
  MPI_Send(&out, 1, MPI_INT, 0, 1, WORLD);
  MPI_Recv(&in, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

static void post_and_wait(void) {
  MPI_Irecv(&in, 1, MPI_INT, 0, 1, WORLD, requests);
  MPI_Isend(&out, 1, MPI_INT, 0, 1, WORLD, requests + 1);
  MPI_Waitall(2, requests, statuses);
}

static void probe(void) { MPI_Iprobe(0, 1, WORLD, &flag, statuses); }

static void put(void) { MPI_Put(&out, 1, MPI_INT, 0, 0, 1, MPI_INT, window); }

static double now(void) {
  struct timespec time;
  clock_gettime(chosen_clock, &time);
  return 1e9 * time.tv_sec + time.tv_nsec;
}

static void time_calls(const char* name, void (*round)(void), int calls_a_round, long calls) {
  const long rounds = calls / calls_a_round;
  round();
  const double start = now();
  for (long done = 0; done < rounds; ++done) round();
  printf("%s: %f\n", name, (now() - start) / (rounds * calls_a_round));
}

int main(int argc, char** argv) {
  const long calls = atol(argv[1]);
  chosen_clock = atoi(argv[2]);
  int* base;
  MPI_Init(&argc, &argv);
  time_calls("Allreduce", allreduce, 1, calls);
  time_calls("Barrier", barrier, 1, calls);
  time_calls("Send, Recv", send_and_receive, 2, calls);
  time_calls("Irecv, Isend, Waitall", post_and_wait, 3, calls);
  time_calls("Iprobe", probe, 1, calls);
  MPI_Win_allocate(sizeof *base, sizeof *base, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Win_lock_all(0, window);
  time_calls("Put", put, 1, calls);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return MPI_Finalize();
}

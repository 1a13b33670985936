/* What one rank can show by itself. The argument chooses. */
#include <longpole.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int out = 7, in, flag;
static MPI_Request request;

static void polls(void) {
  MPI_Irecv(&in, 1, MPI_INT, 0, 1, WORLD, &request);
  for (int n = 0; n < 20000; ++n) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  longpole_mark("between");
  for (int n = 0; n < 5; ++n) MPI_Iprobe(0, 2, WORLD, &flag, MPI_STATUS_IGNORE), usleep(100);
  MPI_Send(&out, 1, MPI_INT, 0, 1, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void paused(void) {
  MPI_Comm copy;
  longpole_pause();
  MPI_Comm_dup(WORLD, &copy);
  MPI_Sendrecv(&out, 1, MPI_INT, 0, 1, &in, 1, MPI_INT, 0, 1, copy, MPI_STATUS_IGNORE);
  MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 2, copy, &request);
  longpole_resume();
  MPI_Send(&out, 1, MPI_INT, 0, 2, copy);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* It spins in a receive that nothing matches, until the timer's signal ends it. */
static void killed(void) {
  MPI_Barrier(WORLD);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
  MPI_Recv(&in, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

/* Its 6 GiB all lie in one place, and no byte has to move. */
static void huge(void) {
  MPI_Datatype piled;
  MPI_Type_vector(1 << 10, 1 << 10, 0, MPI_BYTE, &piled);
  MPI_Type_create_resized(piled, 0, 0, &piled);
  MPI_Type_commit(&piled);
  MPI_Bcast(malloc(1 << 10), 6 << 10, piled, 0, WORLD);
}

/* Requests are copied about, and end in any order. The Nth receive that is posted has tag N. */
static void shuffled(void) {
  enum { PAIRS = 2000 };
  static MPI_Request pool[2 * PAIRS];
  static int boxes[PAIRS];
  srand(5);
  for (int posted = 0, held = 0; posted < PAIRS || held > 0;) {
    if (posted < PAIRS && (held == 0 || rand() % 5 < 2)) {
      MPI_Irecv(boxes + posted, 1, MPI_INT, 0, posted, WORLD, &request), pool[held++] = request;
      MPI_Isend(&out, 1, MPI_INT, 0, posted++, WORLD, pool + held++);
    } else {
      const int chosen = rand() % held;
      MPI_Wait(pool + chosen, MPI_STATUS_IGNORE);
      pool[chosen] = pool[--held];
    }
  }
}

static int session(void) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  MPI_Sendrecv(&out, 1, MPI_INT, 0, 1, &in, 1, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);
  return MPI_Session_finalize(&session);
}

int main(int argc, char** argv) {
  if (!strcmp(argv[1], "session")) return session();
  MPI_Init(&argc, &argv);
  if (!strcmp(argv[1], "polls")) polls();
  if (!strcmp(argv[1], "paused")) paused();
  if (!strcmp(argv[1], "killed")) killed();
  if (!strcmp(argv[1], "huge")) huge();
  if (!strcmp(argv[1], "shuffled")) shuffled();
  return MPI_Finalize();
}

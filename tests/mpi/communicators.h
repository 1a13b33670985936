/* Part of traffic.c. Each communicator carries messages with a tag of its own. */

/* The communicator is freed while the receive still has to learn who sent. */
static void ring_and_free(MPI_Comm* comm, int tag) {
  int own, size;
  if (*comm == MPI_COMM_NULL) return;
  MPI_Comm_rank(*comm, &own);
  MPI_Comm_size(*comm, &size);
  MPI_Irecv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, tag, *comm, requests);
  MPI_Send(out, 2, MPI_INT, (own + 1) % size, tag, *comm);
  MPI_Comm_free(comm);
  MPI_Wait(requests, statuses);
  got_as(in, statuses);
}

static void between_groups(void) {
  MPI_Comm side, inter, merged;
  const int is_alone = rank == 1;
  MPI_Comm_split(WORLD, is_alone, -rank, &side);
  MPI_Intercomm_create(side, 0, WORLD, is_alone ? 2 : 1, 7, &inter);
  MPI_Comm_free(&side);
  for (int n = 0; n < (is_alone ? 2 : 1); ++n) {
    MPI_Sendrecv(out, 3, MPI_INT, n, 90, in, 3, MPI_INT, n, 90, inter, statuses);
    got_as(in, statuses);
  }
  MPI_Bcast(in, 5, MPI_INT, BY_RANK(MPI_ROOT, 1, MPI_PROC_NULL), inter);
  did("bcast", BY_RANK(0, 0, -1), BY_RANK(5, 0, 0), BY_RANK(0, 5, 0));
  MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, inter);
  did("allreduce", -1, BY_RANK(1, 2, 1), BY_RANK(1, 2, 1));
  MPI_Intercomm_merge(inter, !is_alone, &merged);
  MPI_Comm_free(&inter);
  ring_and_free(&merged, 91);
}

static void communicators(void) {
  MPI_Comm comm, first, second;
  MPI_Group world, pair;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 2, (int[]){2, 0}, &pair);

  MPI_Comm_split(WORLD, 0, -rank, &comm);
  MPI_Comm_set_name(comm, "backwards");
  ring_and_free(&comm, 80);
  MPI_Comm_split(WORLD, rank % 2, 0, &comm), ring_and_free(&comm, 81);
  MPI_Comm_create(WORLD, pair, &comm), ring_and_free(&comm, 82);
  for (int tag = 83; tag <= 84 && rank != 1; ++tag) {
    MPI_Comm_create_group(WORLD, pair, 0, &comm), ring_and_free(&comm, tag);
  }

  /* The ranks start these two in different orders. */
  MPI_Comm_dup(WORLD, &comm);
  if (rank == 0) MPI_Comm_idup(comm, &second, requests + 1);
  MPI_Comm_idup(WORLD, &first, requests);
  if (rank != 0) MPI_Comm_idup(comm, &second, requests + 1);
  MPI_Waitall(2, requests, statuses);
  ring_and_free(&comm, 85), ring_and_free(&first, 86), ring_and_free(&second, 87);

  MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){1}, 0, &comm);
  TWICE(Neighbor_alltoall, neighbor_alltoall, ("alltoall", -1, 6, 6), out, 3, MPI_INT, in, 3,
        MPI_INT, comm);
  ring_and_free(&comm, 88);
  const int weights[] = {1, 1};
  MPI_Dist_graph_create_adjacent(WORLD, rank ? 1 : 0, (int[]){0}, weights, rank ? 0 : 2,
                                 (int[]){1, 2}, weights, MPI_INFO_NULL, 0, &comm);
  MPI_Neighbor_allgather(out, 2, MPI_INT, in, 2, MPI_INT, comm);
  did("allgather", -1, BY_RANK(4, 0, 0), BY_RANK(0, 2, 2));
  ring_and_free(&comm, 89);
  between_groups();
}

// Bytes are counted as Score-P does: as if each rank sent its data straight to each rank that needs
// it, which includes itself unless the call works in place.

#include "mpi/handlers.hpp"
#include "mpi/requests.hpp"

namespace longpole::recorder::mpi {
namespace {

// What a buffer holds for each rank. Only what matters on this rank may be asked for.
class Shares {
 public:
  static Shares sent(const Call& call) {
    return {call, Role::COUNT, Role::COUNTS, Role::TYPE, Role::TYPES};
  }
  static Shares received(const Call& call) {
    return {call, Role::RECVCOUNT, Role::RECVCOUNTS, Role::RECVTYPE, Role::RECVTYPES};
  }

  int64_t of(int rank) const {
    const void* types = call_.pointer(types_);
    return library.bytes(count(rank), types ? library.handle_at(types, rank) : call_.handle(type_));
  }
  int64_t of_first(int ranks) const {
    if (call_.has(counts_)) return sum_of_first(*this, ranks);
    return library.bytes(ranks * call_.count(count_), call_.handle(type_));
  }

 private:
  Shares(const Call& call, Role count, Role counts, Role type, Role types)
      : call_(call), count_(count), counts_(counts), type_(type), types_(types) {}

  [[gnu::noinline]] static int64_t sum_of_first(Shares shares, int ranks) {
    const bool has_types = shares.call_.has(shares.types_);
    int64_t sum = 0;
    for (int rank = 0; rank < ranks; ++rank)
      sum += has_types ? shares.of(rank) : shares.count(rank);
    return has_types ? sum : library.bytes(sum, shares.call_.handle(shares.type_));
  }
  int64_t count(int rank) const {
    if (!call_.has(counts_)) return call_.count(count_);
    return call_.is(LARGE) ? call_.pointer<int64_t>(counts_)[rank]
                           : call_.pointer<int>(counts_)[rank];
  }

  const Call& call_;
  Role count_, counts_, type_, types_;
};

struct Traffic {
  int64_t sent = 0, received = 0;
};

[[gnu::noinline]] Traffic among_neighbours(const Call& call, int own_rank) {
  const Handle handle = call.handle(Role::COMM);
  int topology = 0, sources = 0, targets = 0, is_weighted = 0;
  library.Topo_test(handle, &topology);
  if (topology == library.cartesian) {
    library.Cartdim_get(handle, &sources);
    targets = sources *= 2;
  } else if (topology == library.graph) {
    library.Graph_neighbors_count(handle, own_rank, &sources);
    targets = sources;
  } else if (topology != kUndefined) {
    library.Dist_graph_neighbors_count(handle, &sources, &targets, &is_weighted);
  }
  return {Shares::sent(call).of_first(targets), Shares::received(call).of_first(sources)};
}

// Between two groups, the root serves only the other group, and the rest of its own are idle.
[[gnu::noinline, gnu::flatten]] Traffic with_root(const Call& call, const Members& members) {
  using enum CollectiveKind;
  const CollectiveKind kind = call.function.signature.collective;
  const int root = call.integer(Role::ROOT), rank = members.own_rank, ranks = members.peers.size();
  const bool is_root = root == (members.are_two_groups ? library.root : rank);
  const bool spreads = kind == BCAST || kind == SCATTER || kind == SCATTERV;
  const Shares sent = Shares::sent(call);
  const Shares received = call.has(Role::RECVTYPE) ? Shares::received(call) : sent;
  const Shares &roots = spreads ? sent : received, &own = spreads ? received : sent;
  const bool is_in_place = is_root && root >= 0 && kind != BCAST &&
                           call.word(spreads ? Role::RECVBUF : Role::BUFFER) == library.in_place;
  const int64_t for_all = is_root ? roots.of_first(ranks) - (is_in_place ? roots.of(rank) : 0) : 0;
  const int64_t for_one = root < 0 || is_in_place ? 0 : own.of(0);
  return spreads ? Traffic{for_all, for_one} : Traffic{for_one, for_all};
}

Traffic among_all(const Call& call, const Members& members) {
  using enum CollectiveKind;
  const int rank = members.own_rank, ranks = members.peers.size();
  const bool is_in_place = call.word(Role::BUFFER) == library.in_place;
  const int others = ranks - is_in_place;
  const Shares sent = Shares::sent(call), received = Shares::received(call);
  switch (const CollectiveKind kind = call.function.signature.collective) {
    case BARRIER:
      return {};
    case ALLREDUCE: {
      const int64_t bytes = sent.of_first(others);
      return {bytes, bytes};
    }
    case SCAN:
    case EXSCAN: {
      const int itself = kind == SCAN && !is_in_place;
      const int64_t bytes = sent.of(0);
      return {bytes * (ranks - rank - 1 + itself), bytes * (rank + itself)};
    }
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_BLOCK: {
      const int64_t own = sent.of(rank);
      return {sent.of_first(members.own_size) - (is_in_place ? own : 0), own * others};
    }
    default: {
      if (!is_in_place) return {sent.of_first(ranks), received.of_first(ranks)};
      const int64_t own = received.of(rank), rest = received.of_first(ranks) - own;
      return {kind == ALLGATHERV ? own * others : rest, rest};
    }
  }
}

[[gnu::noinline]] void post_collective(Call& call, Message message) {
  requests().add(call, {message});
}

}  // namespace

void add_collective(Call& call, Message message) {
  message.step = Step::COLLECTIVE_END;
  call.has(Role::REQUEST) ? post_collective(call, message) : call.add(message);
}

[[gnu::flatten]] void collective(Call& call) {
  if (!call.run_and_end()) return;
  const Communicator& among = communicators().of(call.handle(Role::COMM));
  const Members& members = *among.members;
  Message message{.collective = call.function.signature.collective, .communicator = among.id};
  Traffic traffic;
  if (call.has(Role::ROOT)) {
    const int root = call.integer(Role::ROOT);
    message.peer = root == library.root ? communicators().own_rank() : among.world_rank(root);
    traffic = with_root(call, members);
  } else {
    traffic = call.is(AMONG_NEIGHBOURS) ? among_neighbours(call, members.own_rank)
                                        : among_all(call, members);
  }
  message.bytes = traffic.sent, message.received = traffic.received;
  add_collective(call, message);
}

}  // namespace longpole::recorder::mpi

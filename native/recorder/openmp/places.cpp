#include "openmp/places.hpp"

#include <utility>

#include "openmp/modules.hpp"
#include "stacks/code.hpp"

namespace longpole::recorder::openmp {
namespace {

constexpr const char* kLabels[] = {"parallel",
                                   "teams",
                                   "implicit task",
                                   "for",
                                   "sections",
                                   "single",
                                   "workshare",
                                   "distribute",
                                   "taskloop",
                                   "scope",
                                   "masked",
                                   "barrier",
                                   "implicit barrier",
                                   "task",
                                   "target task",
                                   "taskwait",
                                   "taskgroup",
                                   "taskgroup wait",
                                   "critical",
                                   "critical wait",
                                   "lock",
                                   "lock wait",
                                   "ordered",
                                   "ordered wait",
                                   "atomic",
                                   "atomic wait",
                                   "target",
                                   "target enter data",
                                   "target exit data",
                                   "target update",
                                   "alloc",
                                   "copy to device",
                                   "copy from device",
                                   "delete",
                                   "submit",
                                   "target wait",
                                   "kernel"};
static_assert(std::size(kLabels) == kConstructs);

constexpr clients::Offer::Role role_of(Construct construct) {
  const bool submits = construct == Construct::SUBMIT || construct == Construct::COPY_TO_DEVICE ||
                       construct == Construct::COPY_FROM_DEVICE;
  return submits ? clients::Offer::SUBMITTING_CALL : clients::Offer::CALL;
}

constinit auto offers = []<size_t... index>(std::index_sequence<index...>) {
  return std::array{clients::Offer{"openmp", kLabels[index], role_of(Construct(index))}...};
}(std::make_index_sequence<kConstructs>());

constexpr int kPlaceBits = 12;
constinit std::atomic<Place*> places[1 << kPlaceBits];

}  // namespace

clients::Offer& offer_of(Construct construct) { return offers[size_t(construct)]; }

Place::Place(const void* return_address)
    : address_(return_address), reference_(code_reference(return_address)) {
  const std::optional<Module> module = Module::at(return_address);
  is_the_programs_ =
      module && !module->is_a_runtime() && !module->file().starts_with("liblongpole");
}

Place& Place::at(const void* return_address) {
  auto& bucket = places[bucket_of(reinterpret_cast<uintptr_t>(return_address), kPlaceBits)];
  for (Place* place = bucket.load(std::memory_order_acquire); place; place = place->next_) {
    if (place->address_ == return_address) return *place;
  }
  // Threads that race here make a place each, with the same names.
  const Unseen unseen;
  Place* place = new Place(return_address);
  place->next_ = bucket;
  while (!bucket.compare_exchange_weak(place->next_, place)) continue;
  return *place;
}

Name Place::name(Construct construct) {
  std::atomic<Name>& known = names_[size_t(construct)];
  if (const Name name = known.load(std::memory_order_acquire)) return name;
  std::string text = "omp ";
  text += kLabels[size_t(construct)];
  // Compilers give a deferred region's task no line. The region in it has one.
  if (construct != Construct::TARGET_TASK) text.append(" in ").append(reference_);
  return known = name_of(text);
}

}  // namespace longpole::recorder::openmp

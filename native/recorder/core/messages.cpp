#include "core/messages.hpp"

#include "core/recording.hpp"

namespace longpole::recorder {
namespace {

template <class... Fields>
void write_definition(EventId id, const Fields&... fields) {
  Recording* recording = Recording::get();
  if (!recording) return;
  const StructureLock locked;
  recording->definitions.add(id, fields...);
}

}  // namespace

void define_communicator(int32_t id, std::string_view name, std::string_view key,
                         std::string_view runs) {
  write_definition(EventId::COMMUNICATOR, id, Text(name), Text(key), Text(runs));
}

void define_rank(int64_t rank, int64_t world_size) {
  Recording* recording = Recording::get();
  if (!recording) return;
  const StructureLock locked;
  recording->definitions.define_process(rank, world_size);
}

void add_clock_offset(const ClockOffset& measured) {
  write_definition(EventId::CLOCK_OFFSET, measured.offset, measured.uncertainty,
                   measured.reference);
}

}  // namespace longpole::recorder

#include "graph/open_page.hpp"

namespace longpole {

using namespace tape_format;

namespace {

const BlockHead& head_of(const BlockInput& input) {
  return *reinterpret_cast<const BlockHead*>(input.bytes.data());
}

}  // namespace

void refuse_damaged_graph() {
  throw std::system_error(EBADMSG, std::generic_category(), "the wait graph is damaged");
}

std::span<const PageHead> pages_of(const BlockInput& input) {
  return {reinterpret_cast<const PageHead*>(&head_of(input) + 1), head_of(input).pages};
}

void OpenPage::Rows::find(std::span<const SpanColumns> pieces, size_t first, size_t count) {
  next = 0;
  for (size_t found = 0; found < count; pieces = pieces.subspan(1)) {
    if (pieces.empty()) refuse_damaged_graph();
    const SpanColumns& piece = pieces[0];
    const size_t size = std::min({piece.id.size(), piece.start.size(), piece.dur.size()});
    const size_t skipped = std::min(first, size), some = std::min(count - found, size - skipped);
    first -= skipped;
    id = piece.id.data() + skipped, start = piece.start.data() + skipped;
    dur = piece.dur.data() + skipped;
    if (some == count) return;
    joined.resize(3 * count);
    for (int64_t* to = joined.data(); const int64_t** column : {&id, &start, &dur})
      std::copy_n(*column, some, to + found), *column = std::exchange(to, to + count);
    found += some;
  }
}

void OpenPage::list_tracks(const BlockInput& input) {
  const uint8_t* at = sections[kShapes];
  const size_t clocks = take_number(at);
  if (clocks > input.rows.size()) refuse_damaged_graph();
  hold_at_least(rows, clocks), tracks.resize(take_number(at));
  for (size_t clock = 0; clock < clocks; ++clock) {
    const size_t first_row = take_number(at);
    rows[clock].find(input.rows[clock], first_row, take_number(at));
  }
  const uint8_t* shapes = at;
  for (size_t left = 3 * tracks.size(); left > 0; --left) take_number(shapes);
  for (Track& track : tracks) {
    track.number = take_number(at), track.rows = rows.data() + take_number(at);
    track.shapes = std::exchange(shapes, shapes + take_number(at));
    track.guess = TrackGuess(head->origin);
  }
}

[[gnu::noinline]] void OpenPage::open(const BlockInput& input, size_t page) {
  const std::span<const PageHead> pages = pages_of(input);
  head = &pages[page];
  hold_at_least(edges, head->edges), hold_at_least(extras, head->extras);
  hold_at_least(parts, head->parts), hold_at_least(imports, head->ports);
  hold_at_least(exports, head->ports);
  auto* section = reinterpret_cast<const uint8_t*>(pages.data() + pages.size());
  for (size_t each = 0; each < kSections; section += head_of(input).section_bytes[each++])
    sections[each] = section + head->offsets[each];
  list_tracks(input);
  slot_times.reset(head_of(input).slot_times);
}

}  // namespace longpole

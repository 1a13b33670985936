#pragma once

#include "graph/tape.hpp"
#include "graph/tape_format.hpp"

namespace longpole {

[[noreturn]] void refuse_damaged_graph();

std::span<const tape_format::PageHead> pages_of(const BlockInput& input);

// A page that is ready to be decoded, and room for all that its points refer to.
struct OpenPage {
  // Its rows of one clock.
  struct Rows {
    const int64_t *id, *start, *dur;
    size_t next;
    std::vector<int64_t> joined;  // where they came in pieces

    void find(std::span<const SpanColumns> pieces, size_t first, size_t count);
  };
  struct Track {
    const uint8_t* shapes;
    Rows* rows;
    int32_t number;
    tape_format::TrackGuess guess;
  };

  void open(const BlockInput& input, size_t page);

  const tape_format::PageHead* head = nullptr;
  std::array<const uint8_t*, tape_format::kSections> sections{};
  std::vector<Rows> rows;
  std::vector<Track> tracks;
  tape_format::SlotTimes slot_times;
  std::vector<Edge> edges;
  std::vector<Extras> extras;
  std::vector<Part> parts;
  std::vector<Import> imports;
  std::vector<Export> exports;

 private:
  void list_tracks(const BlockInput& input);
};

template <class Value>
void hold_at_least(std::vector<Value>& values, size_t count) {
  if (values.size() < count) values.resize(count);
}

}  // namespace longpole

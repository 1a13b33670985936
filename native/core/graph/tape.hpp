#pragma once

#include <string>
#include <vector>

#include "graph/point.hpp"
#include "util/file.hpp"

// The wait graph on disk: its points in order of time and of dependency, in blocks of varints
// that decode alone.

namespace longpole {

struct TapeBlock {
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t points = 0;
  int64_t edges = 0;
  int64_t parts = 0;
  Time first = 0;
  Time last = 0;
  Time reach = kLongAgo;  // the last end of GPU work that starts here or in an earlier block
  uint64_t checksum = 0;

  static constexpr auto fields() {
    using Self = TapeBlock;
    return std::tuple{LONGPOLE_FIELD(offset), LONGPOLE_FIELD(bytes),    LONGPOLE_FIELD(points),
                      LONGPOLE_FIELD(edges),  LONGPOLE_FIELD(first),    LONGPOLE_FIELD(last),
                      LONGPOLE_FIELD(reach),  LONGPOLE_FIELD(checksum), LONGPOLE_FIELD(parts)};
  }
};

class TapeWriter {
 public:
  explicit TapeWriter(const std::string& path) : file_(File::create(path)) {}

  void write(const Point& point);
  std::vector<TapeBlock> finish();

 private:
  void flush();

  File file_;
  std::vector<TapeBlock> blocks_;
  TapeBlock block_;
  std::vector<uint8_t> bytes_;
  Time time_ = kLongAgo;
  int64_t span_ = 0;
};

// Decodes blocks, leaving out the edges that were refuted or that the caller does not trust.
class TapeReader {
 public:
  TapeReader(const File& file, const std::vector<uint8_t>& refuted, bool with_inferred)
      : file_(file), refuted_(refuted), with_inferred_(with_inferred) {}

  // The points last until the next call.
  std::span<const Point> read(const TapeBlock& block);

 private:
  const File& file_;
  const std::vector<uint8_t>& refuted_;
  bool with_inferred_;
  std::vector<uint8_t> bytes_;
  std::vector<Point> points_;
  std::vector<Edge> edges_;
  std::vector<Part> parts_;
};

}  // namespace longpole

#include "core/open_spans.hpp"

#include <unistd.h>

#include <cerrno>

#include "core/recording.hpp"

namespace longpole::recorder {

std::string OpenSpans::path() const { return recording_.folder + "/open-" + name_; }

bool OpenSpans::create() {
  if (recording_.status.has_failed()) return false;
  const Unseen unseen;
  const std::string file = path();
  mapping_ = append_packet(file, 0, bytes_, StateHeader{.track = track_});
  if (!mapping_) return recording_.fail(file, errno), false;
  room_ = (bytes_ - sizeof(StateHeader)) / sizeof(OpenEvent);
  return true;
}

void OpenSpans::set_track(int64_t track) {
  track_ = track;
  if (mapping_) header()->track = track;
}

void OpenSpans::remove() {
  if (!mapping_) return;
  const Unseen unseen;
  mapping_.unmap();
  room_ = 0;
  unlink(path().c_str());
}

}  // namespace longpole::recorder

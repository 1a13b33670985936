#include "perfetto/writer.hpp"

#include "perfetto/schema.hpp"

namespace longpole::perfetto {
namespace {

using protobuf::mix;
using Type = Descriptor::Type;

constexpr size_t kMostAnnotationNames = 1 << 16, kCallsRemembered = 1 << 17;
// What the ids of flows are made from; a process's number is added to the first.
constexpr uint64_t kLaunches = 2, kMessages = 1, kWakeUps = 0;

}  // namespace

Writer::Writer(std::vector<std::string> names, Labels labels, Time shift)
    : names_(std::move(names)),
      labels_(std::move(labels)),
      shift_(shift),
      name_iids_(names_.size()) {
  annotation_iid_ = [this](std::string_view name) -> uint64_t {
    const bool has_room = interned_[2].texts().size() < kMostAnnotationNames;
    return has_room ? intern(interned::kAnnotationNames, name) : 0;
  };
  packet([&] {
    out.number(packet::kSequenceFlags, packet::kClearsState);
    out.number(packet::kFirstOnSequence, 1);
  });
}

template <class Fill>
void Writer::packet(Fill fill) {
  out.message(kTracePacket, [&] {
    out.number(packet::kSequenceId, 1);
    fill();
    if (!newly_interned_.bytes().empty()) out.text(packet::kInternedData, newly_interned_.bytes());
    newly_interned_.clear();
  });
}

template <class Fill>
void Writer::event(Time time, uint64_t uuid, uint32_t type, Fill fill) {
  packet([&] {
    out.number(packet::kTimestamp, time + shift_);
    if (type == event::kBegin || type == event::kInstant) {
      out.number(packet::kSequenceFlags, packet::kNeedsState);
    }
    out.message(packet::kTrackEvent, [&] {
      out.number(event::kType, type);
      out.number(event::kTrackUuid, uuid);
      fill();
    });
  });
}

uint64_t Writer::intern(uint32_t table, std::string_view text) {
  Interner& texts = interned_[table - 1];
  const size_t known = texts.texts().size();
  const uint64_t iid = texts.id(text) + 1;
  if (iid > known) {
    newly_interned_.message(table, [&] {
      newly_interned_.number(interned::kIid, iid);
      newly_interned_.text(interned::kText, text);
    });
  }
  return iid;
}

void Writer::name(int32_t id) {
  uint64_t& iid = name_iids_.at(id);
  if (!iid) iid = intern(interned::kNames, names_[id]);
  out.number(event::kNameIid, iid);
}

void Writer::label(std::string_view category, std::string_view name) {
  out.number(event::kCategoryIids, intern(interned::kCategories, category));
  if (!name.empty()) out.number(event::kNameIid, intern(interned::kNames, name));
}

void Writer::annotate(std::string_view name, int64_t value) {
  out.message(event::kAnnotations, [&] {
    out.number(annotation::kNameIid, intern(interned::kAnnotationNames, name));
    out.number(annotation::kSigned, value);
  });
}

template <class Row>
void Writer::annotate_fields(const Row& row) {
  const Row usual{.start = row.start, .track = row.track};
  const auto write = [&](const char* name, auto member) {
    if (row.*member != usual.*member) annotate(name, static_cast<int64_t>(row.*member));
  };
  std::apply([&](auto... field) { (write(field.name, field.member), ...); }, Row::fields());
}

uint64_t Writer::write_descriptor(const Descriptor& own, uint64_t parent, uint64_t merge_key) {
  packet([&] {
    out.message(packet::kTrackDescriptor, [&] {
      out.number(track::kUuid, ++uuids_);
      if (parent) out.number(track::kParent, parent);
      if (own.type == Type::PROCESS) {
        out.message(track::kProcess, [&] {
          out.number(process::kPid, own.pid);
          out.text(process::kName, own.name);
        });
      } else if (own.type == Type::THREAD) {
        out.message(track::kThread, [&] {
          out.number(thread::kPid, own.pid);
          out.number(thread::kTid, own.tid);
          out.text(thread::kName, own.name);
        });
      } else if (own.type == Type::COUNTER) {
        out.text(track::kName, own.name);
        out.message(track::kCounter, [&] {
          if (!own.unit.empty()) out.text(counter::kUnitName, own.unit);
        });
      } else {
        // Viewers draw the strands of a track as one, but not two tracks that share a name.
        out.text(track::kName, own.name);
        out.number(track::kMergeBehavior, track::kMergeByKey);
        out.text(track::kMergeKey, std::to_string(merge_key));
      }
      out.text(track::kDescription, own.description);
    });
  });
  return uuids_;
}

int32_t Writer::describe(const Descriptor& descriptor) {
  const uint64_t parent = descriptor.parent < 0 ? 0 : tracks_.at(descriptor.parent).uuids[0];
  tracks_.push_back({descriptor, {write_descriptor(descriptor, parent, uuids_ + 1)}});
  return static_cast<int32_t>(tracks_.size() - 1);
}

uint64_t Writer::strand_uuid(Track& track, size_t strand) {
  if (strand == track.uuids.size()) {
    Descriptor own = track.descriptor;
    const uint64_t parent =
        own.type == Type::THREAD ? track.uuids[0] : tracks_.at(own.parent).uuids[0];
    own.type = Type::PLAIN;
    track.uuids.push_back(write_descriptor(own, parent, track.uuids[0]));
  }
  return track.uuids[strand];
}

// An arrow points forward in time, so work that comes before its call must have none.
bool Writer::has_started(uint64_t arrow, bool is_call) {
  if (!is_call) return recent_calls_.find(arrow) || earlier_calls_.find(arrow);
  if (recent_calls_.size() == kCallsRemembered) earlier_calls_ = std::exchange(recent_calls_, {});
  return recent_calls_[arrow] = true;
}

void Writer::add(std::span<const SpanRow> rows, std::span<const int64_t> arrows,
                 Arguments arguments) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const SpanRow& span = rows[i];
    Track& track = tracks_.at(span.track);
    if (track.strands.empty()) open_tracks_.push_back(span.track);
    const size_t strand = track.strands.place(span, [&](size_t ending, Time time) {
      event(time, track.uuids[ending], event::kEnd, [] {});
    });
    const bool is_path = track.descriptor.type == Type::PATH;
    event(span.start, strand_uuid(track, strand), event::kBegin, [&] {
      label(is_path ? "path" : labels_.kinds.at(static_cast<size_t>(span.kind)), "");
      name(span.name);
      if (span.correlation) out.number(event::kCorrelationId, span.correlation);
      if (span.bytes) annotate(kOwnBytes, span.bytes);
      if (arrows[i] && !is_path && has_started(arrows[i], !is_device_kind(span.kind))) {
        out.fixed64(event::kFlowIds, mix(kLaunches + process_, arrows[i]));
      }
      encode_arguments(arguments[i], annotation_iid_, out);
    });
  }
}

void Writer::end_process() {
  for (const int32_t index : std::exchange(open_tracks_, {})) {
    Track& track = tracks_[index];
    track.strands.close_all(
        [&](size_t ending, Time time) { event(time, track.uuids[ending], event::kEnd, [] {}); });
  }
  recent_calls_ = earlier_calls_ = {};
  ++process_;
}

void Writer::add(std::span<const InstantRow> rows, Arguments arguments) {
  for (size_t i = 0; i < rows.size(); ++i) {
    event(rows[i].start, tracks_.at(rows[i].track).uuids[0], event::kInstant, [&] {
      label("instant", "");
      name(rows[i].name);
      encode_arguments(arguments[i], annotation_iid_, out);
    });
  }
}

void Writer::add(std::span<const CounterRow> rows) {
  for (const CounterRow& row : rows) {
    event(row.start, tracks_.at(row.track).uuids[0], event::kCounter,
          [&] { out.real(event::kRealCounterValue, row.value); });
  }
}

void Writer::add(std::span<const MessageRow> rows, std::span<const int64_t> arrows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const MessageRow& row = rows[i];
    event(row.start, tracks_.at(row.track).uuids[0], event::kInstant, [&] {
      label("message", labels_.steps.at(static_cast<size_t>(row.step)));
      annotate_fields(row);
      const bool is_send = row.step == Step::SEND || row.step == Step::ISEND;
      if (!arrows[i]) return;
      out.fixed64(is_send ? event::kFlowIds : event::kTerminatingFlowIds,
                  mix(kMessages, arrows[i]));
    });
  }
}

void Writer::add(std::span<const OperationRow> rows) {
  for (OperationRow row : rows) {
    Track& track = tracks_.at(row.track);
    // The ends of flows lie on their threads. The rest would clutter them, and go on a track below.
    const bool is_flow =
        row.operation >= Operation::FLOW_OUT && row.operation <= Operation::WAKE_OUT;
    if (!is_flow && !track.records_uuid) {
      const Descriptor records{.name = "runtime records",
                               .description = track.descriptor.description};
      track.records_uuid = write_descriptor(records, track.uuids[0], uuids_ + 1);
    }
    event(row.start, is_flow ? track.uuids[0] : track.records_uuid, event::kInstant, [&] {
      label("operation", labels_.operations.at(static_cast<size_t>(row.operation)));
      if (row.operation == Operation::COLLECTIVE) {
        out.message(event::kAnnotations, [&] {
          out.text(annotation::kName, kOwnGroup);
          out.text(annotation::kString, names_.at(std::exchange(row.event, kUnknown)));
        });
      }
      annotate_fields(row);
      if (!is_flow) return;
      const bool starts =
          row.operation != Operation::FLOW_IN && row.operation != Operation::WAKE_IN;
      out.fixed64(starts ? event::kFlowIds : event::kTerminatingFlowIds, mix(kWakeUps, row.event));
    });
  }
}

}  // namespace longpole::perfetto

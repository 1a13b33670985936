#include "core/layout.hpp"

#include <string_view>

#include "core/metadata_head.hpp"

namespace longpole::recorder {
namespace {

constexpr const char* kKindNames[] = {"kernel",   "copy", "fill",   "api",   "range",   "op",
                                      "function", "mpi",  "openmp", "sched", "overhead"};
static_assert(std::size(kKindNames) == static_cast<size_t>(Kind::OVERHEAD) + 1);

constexpr const char* kFormFields[] = {
    "u32 duration; u8 depth; u16 name_id;",
    "u32 duration; u8 depth; u16 name_id; u32 correlation;",
    "u32 duration; u8 depth; u32 name_id; u32 correlation;",
    "u64 duration; u32 depth; u32 name_id; i64 correlation; i64 bytes; string args;",
    "u16 track; u32 duration; u16 name_id; u32 correlation; u16 args_id;",
    "u16 track; u32 duration; u16 name_id; u32 correlation; u16 args_id; u32 node;",
    "u16 track; u32 duration; u16 name_id; u32 correlation; u32 bytes;",
    "u32 track; u64 duration; u32 name_id; i64 correlation; i64 bytes; u32 args_id; u32 node; "
    "string args;"};

// A packet has no times of its own, since it must be valid before they are known.
constexpr std::string_view kStreams = R"(
typealias integer { size = 32; align = 8; signed = 0; map = clock.boot.value; } := time32;
typealias integer { size = 64; align = 8; signed = 0; map = clock.boot.value; } := time64;

stream {
	id = 0;
	packet.context := struct { u32 packet_size; u32 content_size; i32 track; };
	event.header := struct {
		enum : u8 { compact = 0 ... 254, extended = 255 } id;
		variant <id> {
			struct { time32 timestamp; } compact;
			struct { u32 id; time64 timestamp; } extended;
		} v;
	};
};

stream {
	id = 1;
	packet.context := struct { u32 packet_size; u32 content_size; i64 track; u64 events_discarded; };
	event.header := struct { time64 timestamp; u16 id; };
};

)";

std::string event_text(int stream_class, int id, const char* name, const char* fields) {
  return std::string("event { name = \"") + name +
         "\"; stream_id = " + std::to_string(stream_class) + "; id = " + std::to_string(id) +
         "; fields := struct { " + fields + " }; };\n";
}

std::string event_text(EventId id, const char* name, const char* fields) {
  return event_text(0, static_cast<int>(id), name, fields);
}

std::string event_text(StateId id, const char* name, const char* fields) {
  return event_text(1, static_cast<int>(id), name, fields);
}

std::string messages_text() {
  const auto message = [](EventId id, const std::string& fields) {
    return event_text(id, "message", ("u8 step; " + fields).c_str());
  };
  const std::string transfer = "u32 duration; u16 communicator; i32 peer; i32 tag; u32 bytes;";
  return event_text(EventId::POLLS, "mpi",
                    "u32 duration; u32 calls; u32 inside_ns; u8 depth; u16 name_id;") +
         event_text(EventId::ACCESS, "mpi",
                    "u32 duration; u8 depth; u16 name_id; i32 target; u32 bytes;") +
         message(EventId::REQUEST, "u32 duration; u32 request;") +
         message(EventId::TRANSFER, transfer) +
         message(EventId::REQUESTED_TRANSFER, transfer + " u32 request;") +
         message(
             EventId::COLLECTIVE,
             "u32 duration; u8 collective; u16 communicator; i32 peer; u32 bytes; u32 received;") +
         message(EventId::WIDE_MESSAGE,
                 "u64 duration; u8 collective; i32 communicator; i32 peer; i32 tag; i64 bytes; "
                 "i64 received; i64 request;") +
         event_text(EventId::COMMUNICATOR, "communicator",
                    "i32 communicator; string name; string key; string runs;") +
         event_text(EventId::CLOCK_OFFSET, "clock_offset",
                    "i64 offset; i64 uncertainty; i64 reference;");
}

// Readers drop a leading underscore, which keeps a field's name from being taken for a keyword.
std::string events_text() {
  std::string text;
  for (size_t form = 0; form < std::size(kFormFields); ++form) {
    for (size_t kind = 0; kind < std::size(kKindNames); ++kind) {
      if (!is_declared(Form(form), Kind(kind))) continue;
      text += event_text(event_id(Form(form), Kind(kind)), kKindNames[kind], kFormFields[form]);
    }
  }
  text += event_text(EventId::INSTANT, "instant", "u32 name_id; string args;");
  text += event_text(EventId::OPERATION, "operation",
                     "u8 operation; u32 correlation; i32 _stream; i32 _event; i8 awaited_stream;");
  text += event_text(EventId::WIDE_OPERATION, "operation",
                     "u32 track; u8 operation; i64 correlation; i64 _stream; i64 _event; "
                     "i64 awaited_stream; i64 awaited_correlation;");
  text += event_text(EventId::PROCESS, "process",
                     "u32 process; i64 pid; i64 rank; i64 world_size; string name; string host;");
  text += event_text(EventId::DEVICE, "device", "u32 process; i64 device; string name;");
  text += event_text(EventId::TRACK, "track",
                     "u32 track; u32 process; u8 type; string name; i64 tid; i64 device; "
                     "i64 _stream; u8 default_stream; string unit; string counter_type; "
                     "string scope; string scope_id;");
  text += event_text(EventId::NAME, "name", "u32 name_id; string text;");
  text += event_text(EventId::COUNTER, "counter", "u32 track; f64 value;");
  text += event_text(EventId::NOTE, "note", "string code; string text;");

  text += event_text(StateId::UNUSED, "unused", "u8 padding[22];");
  text += event_text(StateId::OPEN_ON_THREAD, "open",
                     "u8 span_kind; u8 depth; u32 name_id; i64 correlation; u64 duration;");
  text += event_text(StateId::OPEN_RANGE, "open",
                     "u8 span_kind; u8 depth; u32 name_id; u64 start; u64 duration;");
  return text + event_text(StateId::ALIVE, "alive",
                           "u8 exited; u8 failed; u32 pauses; u64 closed_at; u64 last_event; u32 "
                           "files; u32 never_on;");
}

}  // namespace

std::string metadata_text(Time boot_at_epoch, Time keep_last) {
  const std::string text =
      metadata_head("\tlongpole_layout = 1;\n\trecorder = 1;\n\ttime_base = \"epoch\";\n",
                    boot_at_epoch, keep_last);
  return text + std::string(kStreams) + events_text() + messages_text();
}

}  // namespace longpole::recorder

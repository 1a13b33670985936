#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/columns.hpp"
#include "ctf/index.hpp"
#include "ctf/job.hpp"
#include "ctf/replay.hpp"

namespace longpole::ctf {
namespace {

constexpr size_t kSpareIds = 1024;

// The plan comes as the records of `readers/ctf/steps.py` and `rules.py`, read by field name.
template <class Value>
void read(nb::handle record, const char* name, Value& value) {
  const nb::object field = record.attr(name);
  value = nb::cast<Value>(field);
}

template <class Enum>
void read_number(nb::handle record, const char* name, Enum& value) {
  value = static_cast<Enum>(nb::cast<int>(nb::int_(record.attr(name))));
}

Load to_load(nb::handle load) {
  using Fields = std::tuple<uint64_t, int, Slot, bool, bool, bool>;
  return std::make_from_tuple<Load>(nb::cast<Fields>(load));
}

Program to_program(nb::handle steps) {
  Program program;
  for (nb::handle step : steps) {
    Op& op = program.emplace_back();
    read(step, "code", op.code), read(step, "type", op.type), read(step, "text", op.text);
    read(step, "slot", op.slot), read(step, "source", op.source);
    read(step, "size", op.size), read(step, "alignment", op.alignment);
    op.is_bytewise = true;
    for (nb::handle each : step.attr("loads")) {
      const Load& load = op.loads.emplace_back(to_load(each));
      op.is_bytewise &= load.is_direct() && load.shift == 0;
    }
    for (nb::handle text : step.attr("extracts")) {
      const auto [offset, length, slot] = nb::cast<std::tuple<uint64_t, uint64_t, Slot>>(text);
      op.extracts.push_back({offset, length, slot});
    }
    for (nb::handle branch : step.attr("branches")) {
      read(branch, "ranges", op.branches.emplace_back().ranges);
      op.branches.back().body = to_program(branch.attr("body"));
    }
  }
  return program;
}

Rule to_rule(nb::handle from, nb::handle numbers) {
  Rule rule;
  read(from, "action", rule.action), read(from, "hint", rule.hint);
  read(from, "place", rule.place), read(from, "naming", rule.naming);
  read_number(from, "kind", rule.kind), read_number(from, "work", rule.work);
  read_number(from, "constant", rule.constant), read(from, "nests", rule.nests);
  read(from, "labels_work", rule.labels_work), read(from, "numbers_calls", rule.numbers_calls);
  read(from, "is_definition", rule.is_definition), read(from, "is_leading", rule.is_leading);
  read(from, "is_exclusive", rule.is_exclusive);
  read(numbers, "work_name", rule.work_name);
  read(numbers, "shape", rule.shape);
  read(numbers, "arguments", rule.arguments), read(numbers, "value_type", rule.value_type);
  size_t count = 0;
  for (nb::handle slot : numbers.attr("owner")) rule.owner[count++ % 3] = nb::cast<Slot>(slot);
#define LONGPOLE_CTF_MEMBER(name) {#name, &Rule::name},
  static const std::unordered_map<std::string, Slot Rule::*> members{
      LONGPOLE_CTF_INPUTS(LONGPOLE_CTF_MEMBER)};
  for (const auto [name, slot] : nb::cast<nb::dict>(numbers.attr("inputs"))) {
    rule.*members.at(nb::cast<std::string>(name)) = nb::cast<Slot>(slot);
  }
  rule.has_handles = rule.stream != ZERO || rule.event != ZERO;
  return rule;
}

void add_form(Plan& plan, nb::handle from) {
  const Program& body = plan.bodies.at(nb::cast<size_t>(from.attr("body")));
  Form form{.rule = to_rule(from.attr("rule"), from), .body = &body};
  form.is_one_run = body.size() == 1 && body[0].code == Code::RUN && body[0].is_bytewise &&
                    body[0].alignment <= 8 && body[0].extracts.empty();
  if (form.is_one_run) form.run = body[0];
  for (size_t column = 0; column < form.rule.arguments.size(); ++column) {
    form.rule.has_texts |= plan.shapes.at(form.rule.shape)[column].second >= Type::TEXT;
  }
  form.interval = plain_interval_of(form);
  plan.forms.push_back(std::move(form));
}

void add_stream(Plan& plan, uint64_t id, nb::handle from, nb::handle events) {
  StreamPlan& stream = plan.streams[id];
  stream.packet_context = to_program(from.attr("packet_context"));
  stream.event_header = to_program(from.attr("event_header"));
  read(from, "frequency", stream.frequency), read(from, "origin", stream.origin);
  if (const nb::object header = from.attr("short_header"); !header.is_none()) {
    ShortHeader& form = stream.short_header;
    read(header, "size", form.size), read(header, "alignment", form.alignment);
    form.id = to_load(header.attr("id")), form.time = to_load(header.attr("time"));
    if (form.id.is_direct() && form.time.is_direct()) read(header, "ids", form.ids);
  }
  const size_t most_small_ids = 4 * nb::len(events) + kSpareIds;
  for (nb::handle event : events) {
    const auto [event_id, form, name, family] =
        nb::cast<std::tuple<uint64_t, size_t, int32_t, int32_t>>(event);
    const bool is_small = event_id < most_small_ids;
    if (is_small && event_id >= stream.by_small_id.size()) stream.by_small_id.resize(event_id + 1);
    (is_small ? stream.by_small_id[event_id] : stream.by_id[event_id]) =
        EventClass{&plan.forms.at(form), name, family};
  }
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::tuple to_buffers(Texts& texts) {
  return nb::make_tuple(to_array(std::move(texts.offsets)), to_bytes(texts.text));
}

nb::list take_arguments(Job& job, bool all) {
  nb::list batches;
  for (ArgumentBatch& batch : unlocked([&] { return job.output().arguments.take(all); })) {
    nb::list columns;
    for (ArgumentColumn& column : batch.columns) {
      const nb::object data =
          column.type == Type::TEXT ? to_buffers(column.texts) : to_array(std::move(column.data));
      columns.append(nb::make_tuple(column.name, column.type, data));
    }
    batches.append(nb::make_tuple(to_array(std::move(batch.ids)), columns, to_buffers(batch.json)));
  }
  job.output().report("invalid_text", std::exchange(job.output().arguments.invalid_texts, 0));
  return batches;
}

nb::list to_list(const std::vector<Definition>& definitions) {
  nb::list list;
  for (const auto& [name, json, time] : definitions) {
    list.append(nb::make_tuple(name, to_bytes(json), time));
  }
  return list;
}

nb::list tracks(Job& job) {
  nb::list list;
  const TrackFacts* facts = job.output().facts.data();
  for (const Key& key : job.output().tracks.all()) {
    list.append(nb::make_tuple(static_cast<Place>(key.sort), key.a, key.b, key.c, facts->pid,
                               to_bytes(facts->label)));
    ++facts;
  }
  return list;
}

nb::list names(Job& job) {
  nb::list list;
  for (const Key& key : job.output().names.all()) {
    const auto naming = static_cast<Naming>(key.sort);
    const std::string text = naming == Naming::TEXT ? job.output().texts.texts()[key.a] : "";
    list.append(nb::make_tuple(naming, key.a, key.b, to_bytes(text)));
  }
  return list;
}

[[gnu::cold]] void bind_enumerations(nb::module_& module) {
#define VALUE(name) .value(#name, Enum::name)
  // clang-format off
  { using Enum = Code; nb::enum_<Enum>(module, "Code")
      VALUE(RUN) VALUE(VARINT) VALUE(STRING) VALUE(BYTES) VALUE(REPEAT) VALUE(CHOOSE) VALUE(COPY)
      VALUE(CLOCK) VALUE(LITERAL) VALUE(EMIT) VALUE(BEGIN_JSON) VALUE(END_JSON); }
  { using Enum = Type; nb::enum_<Enum>(module, "Type")
      VALUE(INT32) VALUE(UINT32) VALUE(INT64) VALUE(UINT64) VALUE(BOOLEAN) VALUE(FLOAT16)
      VALUE(FLOAT32) VALUE(FLOAT64) VALUE(TEXT) VALUE(JSON) VALUE(BLOB) VALUE(UTF16LE)
      VALUE(UTF16BE) VALUE(UTF32LE) VALUE(UTF32BE); }
  { using Enum = FixedSlot; nb::enum_<Enum>(module, "Slot", nb::is_arithmetic())
      VALUE(ZERO) VALUE(MINUS_ONE) VALUE(MAGIC) VALUE(STREAM_CLASS) VALUE(STREAM_ID)
      VALUE(TOTAL_LENGTH) VALUE(CONTENT_LENGTH) VALUE(END_TIME) VALUE(DISCARDED) VALUE(SEQUENCE)
      VALUE(CLOCK) VALUE(EVENT_CLASS) VALUE(STREAM_NUMBER) VALUE(FIRST_FREE); }
  { using Enum = Action; nb::enum_<Enum>(module, "Action")
      VALUE(NONE) VALUE(INSTANT) VALUE(ENTER) VALUE(LEAVE) VALUE(INTERVAL_AT_END)
      VALUE(INTERVAL_AT_START) VALUE(OPERATION) VALUE(COUNTER) VALUE(MESSAGE) VALUE(SWITCH)
      VALUE(WAKING) VALUE(WAKE_UP) VALUE(FORK) VALUE(THREAD_INFO) VALUE(THREAD_EXIT)
      VALUE(WORK_BEGIN) VALUE(WORK_END) VALUE(WORK_INTERVAL) VALUE(LISTED_CALL) VALUE(MARKER)
      VALUE(RECORD) VALUE(SNAPSHOT) VALUE(ATTRIBUTE) VALUE(METRIC_VALUE) VALUE(PROGRAM_ARGUMENT)
      VALUE(OPEN_SPAN); }
  { using Enum = Hint; nb::enum_<Enum>(module, "Hint")
      VALUE(NONE) VALUE(CALL) VALUE(DESCRIPTION) VALUE(HANDLE) VALUE(PROPERTIES) VALUE(TIMER)
      VALUE(REQUEST) VALUE(TIMES) VALUE(TICKS) VALUE(DURATION); }
  { using Enum = Place; nb::enum_<Enum>(module, "Place")
      VALUE(STREAM) VALUE(CPU) VALUE(INTERRUPTS) VALUE(THREAD) VALUE(RUNNING_THREAD) VALUE(RANGES)
      VALUE(QUEUE) VALUE(PROFILED_QUEUE) VALUE(COPY_ENGINE) VALUE(DEFINED); }
  { using Enum = Naming; nb::enum_<Enum>(module, "Naming")
      VALUE(FIXED) VALUE(TEXT) VALUE(NUMBERED) VALUE(ADDRESS); }
  // clang-format on
#undef VALUE
}

[[gnu::cold]] void bind_plan(nb::module_& module) {
  nb::class_<Extent>(module, "Extent")
      .def("__init__",
           [](Extent* self, nb::bytes path, uint64_t size) {
             new (self) Extent{{path.c_str(), path.size()}, 0, size};
           })
      .def_prop_ro("path", [](const Extent& self) { return nb::bytes(self.path.c_str()); })
      .def_ro("begin", &Extent::begin)
      .def_prop_ro("size", [](const Extent& self) { return self.end - self.begin; });
  nb::class_<Portion>(module, "Portion")
      .def("__init__", [](Portion* self, std::vector<Extent> extents, Time from, Time until,
                          int32_t stream) { new (self) Portion{extents, from, until, stream}; });
  nb::class_<Plan>(module, "Plan")
      .def("__init__",
           [](Plan* self, Slot slots, nb::handle header, bool has_magic, nb::handle bodies,
              nb::handle forms, std::vector<Shape> shapes, std::vector<std::string> names) {
             Plan plan{slots, to_program(header), has_magic};
             for (nb::handle body : bodies) plan.bodies.push_back(to_program(body));
             plan.shapes = std::move(shapes), plan.names = std::move(names);
             for (nb::handle form : forms) add_form(plan, form);
             new (self) Plan(std::move(plan));
           })
      .def("add_stream", add_stream)
      .def("file_start",
           [](const Plan& self, const Extent& file) -> nb::object {
             const auto start = unlocked([&] { return file_start(self, file); });
             if (!start) return nb::none();
             return nb::make_tuple(start->stream_class, start->stream_id, start->clock,
                                   start->sequence);
           })
      .def("index",
           [](const Plan& self, const std::vector<Extent>& files, uint64_t extent_bytes) {
             StreamIndex index = unlocked([&] { return index_stream(self, files, extent_bytes); });
             return nb::make_tuple(index.extents, index.times, index.problems);
           })
      .def("has_leading_event", has_leading_event, Unlocked())
      .def("leading_definitions", [](const Plan& self, const Portion& portion) {
        return to_list(unlocked([&] { return leading_definitions(self, portion); }));
      });
}

}  // namespace

[[gnu::cold]] void bind(nb::module_& module) {
  bind_enumerations(module);
  bind_plan(module);
  nb::class_<Replay>(module, "Replay")
      .def(
          "__init__",
          [](Replay* self, const Plan& plan, otf2::Importer& importer,
             const std::vector<uint64_t>& locations) {
            new (self) Replay(plan, importer, {locations.begin(), locations.end()});
          },
          nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("open", &Replay::open)
      .def("read_some", &Replay::read_some, Unlocked())
      .def_ro("events", &Replay::events)
      .def("problems", [](const Replay& self) { return self.problems; });
  nb::class_<Job>(module, "Job")
      .def(nb::init<const Plan&, std::vector<Portion>, Lane&, int64_t, bool, bool>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 4>())
      .def("limit_open_spans", &Job::limit_open_spans)
      .def("follow", &Job::follow, Unlocked())
      .def("advance", &Job::advance, Unlocked())
      .def("absorb", &Job::absorb, Unlocked())
      .def("finish", &Job::finish, Unlocked())
      .def_prop_ro("events", &Job::events)
      .def_prop_ro("bytes_read", &Job::bytes_read)
      .def("take_arguments", take_arguments)
      .def("take_named_arguments",
           [](Job& self) {
             return nb::make_tuple(to_array(std::exchange(self.output().named_ids, {})),
                                   to_array(std::exchange(self.output().named_arguments, {})));
           })
      .def("take_definitions", [](Job& self) { return to_list(self.take_definitions()); })
      .def("tracks", tracks)
      .def("names", names)
      .def("communicators", [](Job& self) {
        std::vector<int64_t> numbers;
        for (const Key& key : self.output().communicators.all()) numbers.push_back(key.sort);
        return numbers;
      });
}

}  // namespace longpole::ctf

namespace longpole {
void bind_ctf(nb::module_& module) { ctf::bind(module); }
}  // namespace longpole

// Counts PAPI's preset and native events, with a copy of the library that is ours alone.

#include <unistd.h>

#include <bit>
#include <cstdio>
#include <map>

#include "counters/meter.hpp"

namespace longpole::recorder::counters {
namespace {

constexpr int kPapiOk = 0, kNoEventSet = -1;

// The start of PAPI_event_info_t, and room for the rest.
struct PapiEventInfo {
  unsigned code;
  char symbol[1024], short_description[64], description[1024];
  int component;
  char unit[64];
  int location, data_type, value_type, time_scope;
  char rest[16 << 10];
};
constexpr int kPapiUnsigned = 1, kPapiReal = 2, kPapiAbsolute = 1, kPapiAtPoint = 3;

struct PapiFunctions {
  int (*library_init)(int);
  const char* (*describe)(int);
  int (*name_to_code)(const char*, int*);
  int (*get_info)(int, PapiEventInfo*);
  const char* (*component_info)(int);  // which starts with the name
  int (*create)(int*);
  int (*assign)(int, int);
  int (*attach)(int, unsigned long);
  int (*add)(int, int);
  int (*start)(int);
  int (*read)(int, long long*);
  int (*stop)(int, long long*);
  int (*clean)(int);
  int (*destroy)(int*);
};

struct PapiEvent {
  int code, data_type;
  Series series;
};

// An event set holds one component's events.
class PapiMeter : public Meter {
 public:
  // With a thread, it counts for that thread.
  PapiMeter(const PapiFunctions& papi, int component, pid_t thread) : papi_(papi) {
    error_ = papi_.create(&set_);
    if (!error_) error_ = papi_.assign(set_, component);
    if (!error_ && thread) error_ = papi_.attach(set_, thread);
  }
  ~PapiMeter() override {
    if (is_running_) papi_.stop(set_, nullptr);
    if (set_ != kNoEventSet) papi_.clean(set_), papi_.destroy(&set_);
  }
  // These two give PAPI's error.
  int add(const PapiEvent& event) {
    const int error = error_ ? error_ : papi_.add(set_, event.code);
    if (!error) events_.push_back(event);
    return error;
  }
  int start() {
    const int error = error_ ? error_ : papi_.start(set_);
    is_running_ = !error;
    return error;
  }

  void mark_start(Time time) override {
    for (PapiEvent& event : events_) {
      if (event.series.scope == kThread) event.series.add(0, time);
    }
    if (events_.front().series.scope != kThread) sample();
  }

  void sample() override {
    std::vector<long long> values(events_.size());
    if (papi_.read(set_, values.data()) != kPapiOk) return;
    for (size_t index = 0; index < values.size(); ++index) {
      const int type = events_[index].data_type;
      const long long bits = values[index];
      events_[index].series.add(type == kPapiReal       ? std::bit_cast<double>(bits)
                                : type == kPapiUnsigned ? static_cast<double>(uint64_t(bits))
                                                        : static_cast<double>(bits));
    }
  }

 private:
  const PapiFunctions& papi_;
  int set_ = kNoEventSet, error_ = kPapiOk;
  bool is_running_ = false;
  std::vector<PapiEvent> events_;
};

// Few components say that their values are readings and not sums.
bool is_papi_level(std::string_view component, const PapiEventInfo& info) {
  const std::string_view name = info.symbol;
  for (const std::string_view word : {"ENERGY", "energy"}) {
    if (name.find(word) != name.npos) return false;
  }
  for (const char* sensors : {"coretemp", "lmsensors", "nvml", "rocm_smi", "rapl", "powercap"}) {
    if (component == sensors) return true;
  }
  return info.value_type == kPapiAbsolute || info.time_scope == kPapiAtPoint;
}

Series papi_series(const std::string& name, std::string_view component, const PapiEventInfo& info) {
  Series series{name, info.unit, is_papi_level(component, info) ? kLevel : kTotal, kHost};
  int socket = 0;
  const size_t last = name.rfind(':') + 1;
  if (component == "perf_event") {
    series.scope = kThread;
  } else if (component == "io" || component == "appio") {
    series.scope = kProcess;
  } else if (sscanf(name.c_str() + last, "PACKAGE%d", &socket) == 1 ||
             sscanf(name.c_str() + last, "ZONE%d", &socket) == 1) {
    series.scope = kSocket, series.scope_id = std::to_string(socket);
  }
  return series;
}

class Papi : public Backend {
 public:
  void choose(const std::string& name, Meters&, LeftOut& left_out) override {
    if (!std::exchange(has_tried_, true)) failure_ = open();
    if (!failure_.empty()) return left_out.add(name, failure_);
    const auto info = std::make_unique<PapiEventInfo>();
    int code = 0, error = papi_.name_to_code(name.c_str(), &code);
    if (!error) error = papi_.get_info(code, info.get());
    if (error) return left_out.add(name, reason(error));
    const char* component = papi_.component_info(info->component);
    const PapiEvent event{code, info->data_type,
                          papi_series(name, component ? component : "", *info)};
    // The events must also fit the processor's registers together.
    PapiMeter trial(papi_, info->component, event.series.scope == kThread ? gettid() : 0);
    for (const PapiEvent& earlier : events_[info->component]) trial.add(earlier);
    error = trial.add(event);
    error ? left_out.add(name, reason(error)) : events_[info->component].push_back(event);
  }

  void start(Meters& shared, LeftOut& left_out) override { follow(0, shared, left_out); }

  void follow(pid_t thread, Meters& meters, LeftOut& left_out) override {
    for (const auto& [component, events] : events_) {
      if (events.empty() || (events.front().series.scope == kThread) != (thread != 0)) continue;
      auto meter = std::make_unique<PapiMeter>(papi_, component, thread);
      int error = kPapiOk;
      for (PapiEvent event : events) {
        if (thread) event.series.tid = thread;
        if (!error) error = meter->add(event);
      }
      if (!error) error = meter->start();
      if (!error) meters.push_back(std::move(meter));
      for (const PapiEvent& event : events) {
        if (error) left_out.add(event.series.name, reason(error));
      }
    }
  }

 private:
  std::string reason(int error) const {
    const char* text = papi_.describe(error);
    return "PAPI says \"" + (text ? text : std::to_string(error)) + "\"";
  }

  // Gives the reason if it cannot.
  std::string open() {
    void* library = nullptr;
    for (const char* version : {"", ".7.3", ".7.2", ".7.1", ".7.0", ".6.0", ".5"}) {
      if (!library) library = open_apart(std::string("libpapi.so") + version);
    }
    const auto find = [&](const char* name, auto& function) {
      return find_function(library, name, function);
    };
    if (!(find("PAPI_library_init", papi_.library_init) && find("PAPI_strerror", papi_.describe) &&
          find("PAPI_event_name_to_code", papi_.name_to_code) &&
          find("PAPI_get_event_info", papi_.get_info) &&
          find("PAPI_get_component_info", papi_.component_info) &&
          find("PAPI_create_eventset", papi_.create) &&
          find("PAPI_assign_eventset_component", papi_.assign) &&
          find("PAPI_attach", papi_.attach) && find("PAPI_add_event", papi_.add) &&
          find("PAPI_start", papi_.start) && find("PAPI_read", papi_.read) &&
          find("PAPI_stop", papi_.stop) && find("PAPI_cleanup_eventset", papi_.clean) &&
          find("PAPI_destroy_eventset", papi_.destroy))) {
      return "libpapi.so cannot be loaded, so install PAPI or add its folder to LD_LIBRARY_PATH";
    }
    // It starts only for the major and minor version that it is.
    for (const int major : {7, 6, 5}) {
      for (int minor = 0; minor < 10; ++minor) {
        const int version = major << 24 | minor << 16;
        if (papi_.library_init(version) == version) return {};
      }
    }
    return "PAPI does not start, or is not of a version from 5 to 7";
  }

  PapiFunctions papi_{};
  bool has_tried_ = false;
  std::string failure_;
  std::map<int, std::vector<PapiEvent>> events_;  // by component
};

}  // namespace

Backend* new_papi_backend() { return new Papi; }

}  // namespace longpole::recorder::counters

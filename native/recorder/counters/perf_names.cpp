#include "counters/perf_names.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace longpole::recorder::counters {
namespace {

// In the order of the kernel's numbers, with other spellings after a bar.
constexpr const char* kHardwareEvents[] = {"cycles|cpu-cycles",
                                           "instructions",
                                           "cache-references",
                                           "cache-misses",
                                           "branches|branch-instructions",
                                           "branch-misses",
                                           "bus-cycles",
                                           "stalled-cycles-frontend|idle-cycles-frontend",
                                           "stalled-cycles-backend|idle-cycles-backend",
                                           "ref-cycles"};
constexpr const char* kSoftwareEvents[] = {"cpu-clock",
                                           "task-clock",
                                           "page-faults|faults",
                                           "context-switches|cs",
                                           "cpu-migrations|migrations",
                                           "minor-faults",
                                           "major-faults",
                                           "alignment-faults",
                                           "emulation-faults"};
constexpr const char* kCaches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                   "iTLB",      "branch",    "node"};
constexpr const char* kCacheUses[][2] = {
    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
constexpr int kMostCpus = 1 << 16;

int number_among(std::span<const char* const> table, const std::string& name) {
  for (size_t number = 0; number < table.size(); ++number) {
    if (std::ranges::count(split(table[number], '|'), name)) return number;
  }
  return -1;
}

bool parse_number(const std::string& text, uint64_t& number, int base = 0) {
  char* end = nullptr;
  number = strtoull(text.c_str(), &end, base);
  return !text.empty() && *end == 0;
}

bool find_generic(const std::string& name, perf_event_attr& attributes) {
  const auto choose = [&](uint32_t type, uint64_t config) {
    attributes.type = type, attributes.config = config;
    return true;
  };
  if (const int n = number_among(kHardwareEvents, name); n >= 0)
    return choose(PERF_TYPE_HARDWARE, n);
  if (const int n = number_among(kSoftwareEvents, name); n >= 0)
    return choose(PERF_TYPE_SOFTWARE, n);
  for (size_t cache = 0; cache < std::size(kCaches); ++cache) {
    for (size_t use = 0; use < std::size(kCacheUses); ++use) {
      for (size_t misses = 0; misses < 2; ++misses) {
        if (name != kCaches[cache] + std::string("-") + kCacheUses[use][misses]) continue;
        return choose(PERF_TYPE_HW_CACHE, cache | use << 8 | misses << 16);
      }
    }
  }
  uint64_t raw = 0;
  return name.starts_with('r') && parse_number(name.substr(1), raw, 16) &&
         choose(PERF_TYPE_RAW, raw);
}

std::string in_perfs_words(const std::string& papis) {
  constexpr std::string_view kPrefix = "perf::";
  std::string name = papis.starts_with(kPrefix) ? papis.substr(kPrefix.size()) : "";
  for (char& letter : name) letter = tolower(letter);
  return name;
}

// Such as "0-7,32".
std::vector<int> numbers_in(std::string_view list) {
  std::vector<int> numbers;
  for (const std::string& part : split(list, ',')) {
    int first = -1, last = -1;
    if (sscanf(part.c_str(), "%d-%d", &first, &last) == 1) last = first;
    for (int each = first; each >= 0 && each <= std::min(last, kMostCpus); ++each) {
      numbers.push_back(each);
    }
  }
  return numbers;
}

// A format such as "config:0-7,32-35" says which bits hold a term's value.
bool set_term(const std::string& format, uint64_t value, perf_event_attr& attributes) {
  const size_t colon = format.find(':');
  const std::string word = format.substr(0, colon);
  __u64* const field = word == "config"    ? &attributes.config
                       : word == "config1" ? &attributes.config1
                       : word == "config2" ? &attributes.config2
                                           : nullptr;
  if (!field) return false;
  for (const int bit : numbers_in(colon == format.npos ? "0-63" : format.substr(colon + 1))) {
    if (bit > 63) return false;
    *field = (*field & ~(1ULL << bit)) | (value & 1) << bit;
    value >>= 1;
  }
  return value == 0;
}

std::string set_terms(const std::string& pmu, const std::string& terms, bool may_be_named,
                      perf_event_attr& attributes, PerfEvent& event) {
  for (const std::string& term : split(terms, ',')) {
    const size_t equals = term.find('=');
    const std::string key = term.substr(0, equals), file = pmu + "/events/" + key;
    if (const std::string named = may_be_named ? text_of_file(file) : ""; !named.empty()) {
      // Unlike strtod, this ignores the program's locale.
      const std::string scale = text_of_file(file + ".scale");
      std::from_chars(scale.data(), scale.data() + scale.size(), event.scale);
      event.unit = text_of_file(file + ".unit");
      if (event.unit == "Joules") event.unit = "J";
      event.is_level = text_of_file(file + ".snapshot") == "1";
      if (auto reason = set_terms(pmu, named, false, attributes, event); !reason.empty()) {
        return reason;
      }
      continue;
    }
    // The user gives such a term a value.
    if (!may_be_named && term.ends_with("=?")) continue;
    const std::string format = text_of_file(pmu + "/format/" + key);
    uint64_t value = 1;
    if ((equals != term.npos && !parse_number(term.substr(equals + 1), value)) ||
        !set_term(format.empty() ? key : format, value, attributes)) {
      return "its PMU has no event or term " + term;
    }
  }
  return {};
}

// As in perf, "imc" stands for uncore_imc_0, uncore_imc_1 and so on.
bool is_pmu_called(std::string_view pmu, std::string_view name) {
  if (pmu.starts_with("uncore_") && !name.starts_with("uncore_")) pmu.remove_prefix(7);
  if (!pmu.starts_with(name)) return false;
  pmu.remove_prefix(name.size());
  return pmu.empty() || (pmu[0] == '_' && pmu.find_first_not_of("0123456789", 1) == pmu.npos);
}

std::string find_in_pmus(const std::string& name, const std::string& terms, PerfEvent& event) {
  const std::string root = sysfs() + "/bus/event_source/devices/";
  for (const std::string& entry : entries_of(root)) {
    uint64_t type = 0;
    if (!is_pmu_called(entry, name) || !parse_number(text_of_file(root + entry + "/type"), type)) {
      continue;
    }
    perf_event_attr attributes{};
    attributes.type = type;
    if (auto reason = set_terms(root + entry, terms, true, attributes, event); !reason.empty()) {
      return reason;
    }
    const std::vector<int> cpus = numbers_in(text_of_file(root + entry + "/cpumask"));
    if (cpus.empty()) return event.places = {{attributes}}, "";
    for (const int cpu : cpus) {
      const std::string place = "/devices/system/cpu/cpu" + std::to_string(cpu);
      const std::string socket = text_of_file(sysfs() + place + "/topology/physical_package_id");
      event.places.push_back({attributes, cpu, socket.empty() ? "0" : socket});
    }
  }
  return event.places.empty() ? "this machine has no PMU " + name : "";
}

}  // namespace

bool is_generic_in_papis_words(const std::string& name) {
  perf_event_attr attributes{};
  return find_generic(in_perfs_words(name), attributes);
}

std::string find_perf_event(const std::string& given, PerfEvent& event) {
  const std::string name = is_generic_in_papis_words(given) ? in_perfs_words(given) : given;
  event.name = given;
  const size_t slash = name.find('/'), end = name.rfind(slash == name.npos ? ':' : '/');
  const std::string modifiers = end == name.npos ? "" : name.substr(end + 1);
  perf_event_attr attributes{};
  if (modifiers.find_first_not_of("uk") != modifiers.npos || (end == slash && end != name.npos)) {
    return "perf has no such event";
  }
  if (slash != name.npos) {
    const std::string terms = name.substr(slash + 1, end - slash - 1);
    if (auto reason = find_in_pmus(name.substr(0, slash), terms, event); !reason.empty()) {
      return reason;
    }
  } else if (find_generic(name.substr(0, end), attributes)) {
    event.places = {{attributes}};
    if (name.substr(0, end).ends_with("-clock")) event.unit = "ns";
  } else {
    return "perf has no such event";
  }
  event.has_modifiers = !modifiers.empty();
  for (PerfEvent::Place& place : event.places) {
    if (!event.has_modifiers) break;
    place.attributes.exclude_hv = true;
    place.attributes.exclude_user = modifiers.find('u') == modifiers.npos;
    place.attributes.exclude_kernel = modifiers.find('k') == modifiers.npos;
  }
  return {};
}

}  // namespace longpole::recorder::counters

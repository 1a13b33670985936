#include "clients/discovery.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "clients/functions.hpp"
#include "clients/roster.hpp"

namespace longpole::recorder::clients {
namespace {

using Start = decltype(&longpole_client_start);

constexpr char kStartName[] = "longpole_client_start";
// The thread that is starting clients may need the loader's lock, and this one may hold it.
constexpr Time kMostWait = 5 * kSecond;

constinit std::atomic<bool> is_searching = false;
LONGPOLE_THREAD_LOCAL bool thread_is_searching = false;
constinit bool has_loaded_named = false;
constinit unsigned long long loads_seen = 0;
constinit std::vector<Start>* started_clients = nullptr;

constexpr uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const char letter : name) hash = 33 * hash + letter;
  return hash;
}

const uint32_t* gnu_hash_table(const dl_phdr_info& library) {
  for (const auto& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    auto* entry = reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag != DT_GNU_HASH) continue;
      // The loader relocates it unless it is read-only.
      const ElfW(Addr) table = entry->d_un.d_ptr;
      return reinterpret_cast<const uint32_t*>(table < library.dlpi_addr ? table + library.dlpi_addr
                                                                         : table);
    }
  }
  return nullptr;
}

// Asking the loader would mean opening each library, which may run its constructors out of turn.
bool may_define_start(const dl_phdr_info& library) {
  constexpr uint32_t kHash = gnu_hash(kStartName);
  const uint32_t* table = gnu_hash_table(library);
  if (!table) return true;
  const uint32_t bucket_count = table[0], first_symbol = table[1], filter_words = table[2];
  const uint32_t* buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  const uint32_t symbol = bucket_count ? buckets[kHash % bucket_count] : 0;
  if (symbol == 0 || symbol < first_symbol) return false;
  for (const uint32_t* chain = buckets + bucket_count + (symbol - first_symbol);; ++chain) {
    if ((*chain | 1) == (kHash | 1)) return true;
    if (*chain & 1) return false;
  }
}

// It allocates nothing unless it finds one, as a signal handler's marker may be the first event.
Words new_candidates() {
  struct Search {
    Words paths;
    unsigned long long loads = 0;
  } search;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* untyped) {
        Search& search = *static_cast<Search*>(untyped);
        search.loads = library->dlpi_adds;
        if (search.loads == loads_seen) return 1;
        if (may_define_start(*library)) search.paths.emplace_back(library->dlpi_name);
        return 0;
      },
      &search);
  loads_seen = search.loads;
  return std::move(search.paths);
}

// Gives whether the library is a client.
bool start_once(void* library) {
  const auto start = reinterpret_cast<Start>(dlsym(library, kStartName));
  if (!start) return dlerror(), false;
  if (!started_clients) started_clients = new std::vector<Start>;
  if (std::ranges::count(*started_clients, start) > 0) return true;
  started_clients->push_back(start);
  keep_loaded(reinterpret_cast<const void*>(start));
  start(&kClientFunctions);
  return true;
}

void load_named(const std::string& path) {
  const uint64_t joins = roster.joins();
  // A symbol that is missing must show now, when it does not end the program.
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  const std::string cause = library ? std::string("it does not define ") + kStartName : dlerror();
  if (library && (start_once(library) || roster.joins() > joins)) return;
  report("source_unavailable",
         "the client " + path + " is left out: " + cause + ". The rest is recorded");
}

}  // namespace

void start_new_clients() {
  if (settings().output.empty() || thread_is_searching || is_in_callback()) return;
  const Unseen unseen;
  for (const Time deadline = boot_time() + kMostWait; is_searching.exchange(true); usleep(100)) {
    if (boot_time() > deadline) return;
  }
  thread_is_searching = true;
  if (!std::exchange(has_loaded_named, true)) {
    for (const std::string& path : settings().clients) load_named(path);
  }
  for (const std::string& path : new_candidates()) {
    void* const library = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    library ? void((start_once(library), dlclose(library))) : void(dlerror());
  }
  thread_is_searching = false;
  is_searching = false;
}

void restart_discovery_after_fork() { is_searching = thread_is_searching; }

void keep_loaded(const void* function) {
  Dl_info info;
  link_map* library = nullptr;
  if (!dladdr1(function, &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP)) return;
  if (*library->l_name && !dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
    dlerror();
  }
}

}  // namespace longpole::recorder::clients

/* Markers in awkward places, and in awkward numbers. */
#include "scene.h"

static const char* scene;

static void* live_briefly(void* number) {
  ranges("short life", 1 + (long)number % 3);
  if ((long)number % 10 == 0) longpole_begin("left open");
  return NULL;
}

static int churn(char** words) {
  for (long first = 0; first < atol(*words); first += 4) {
    pthread_t threads[4];
    for (long each = 0; each < 4; ++each) threads[each] = spawn(live_briefly, (char*)first + each);
    for (long each = 0; each < 4; ++each) pthread_join(threads[each], NULL);
  }
  return 0;
}

static void* outlive_main(void* unused) {
  usleep(20000);
  ranges("after main", 2000);
  printf("flushed at exit\n");
  return unused;
}

static int leave_first(char** unused) {
  ranges("in main", 2000);
  spawn(outlive_main, unused);
  pthread_exit(NULL);
}

static volatile sig_atomic_t signals_handled;
static char names[400][16];

static void on_signal(int number) {
  (void)number;
  ranges(names[signals_handled++ % 400], 1);
}

/* The handler's names are new, and it interrupts markers and malloc. */
static int interrupted(char** unused) {
  const struct itimerval often = {{0, 50}, {0, 50}}, never = {{0, 0}, {0, 0}};
  long steps = 1;
  for (int each = 0; each < 400; ++each) snprintf(names[each], sizeof *names, "signal %d", each);
  ranges("step", 1);
  signal(SIGALRM, on_signal);
  setitimer(ITIMER_REAL, &often, NULL);
  for (; signals_handled < 1000; ++steps) {
    char name[32];
    void* volatile memory = malloc(5000 + steps % 999);
    snprintf(name, sizeof name, "step %ld", steps % 5000);
    ranges(name, 1);
    free(memory);
  }
  setitimer(ITIMER_REAL, &never, NULL);
  printf("%ld %d\n", steps, signals_handled);
  return *unused != NULL;
}

static int is_scene(const char* name) { return scene && !strcmp(scene, name); }
static void at_exit(void) { ranges("atexit", 1); }

static void before_libraries(int argc, char** argv) { scene = argc > 1 ? argv[1] : NULL; }
__attribute__((section(".preinit_array"), used)) static void (*first)(int,
                                                                      char**) = before_libraries;

__attribute__((constructor)) static void before_main(void) {
  if (is_scene("lifetime")) longpole_begin("whole life"), ranges("constructor", 1);
}

__attribute__((destructor)) static void after_main(void) {
  if (is_scene("lifetime")) ranges("destructor", 1), longpole_end();
}

static void on_thread_exit(void* unused) { ranges(unused, 1); }

static void* leave_a_key(void* unused) {
  pthread_key_t key;
  ranges("thread", 1);
  pthread_key_create(&key, on_thread_exit);
  pthread_setspecific(key, "key destructor");
  return unused;
}

static int lifetime(char** unused) {
  atexit(at_exit);
  return pthread_join(spawn(leave_a_key, unused), NULL);
}

static void* emit(void* count) {
  for (long left = (long)count; left > 0; --left) {
    errno = EDOM;
    ranges("step", 1);
    CHECK(errno == EDOM);
  }
  return NULL;
}

static int flood(char** words) {
  const struct rlimit limit = {words[1] ? atol(words[1]) : RLIM_INFINITY, RLIM_INFINITY};
  if (words[1]) CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  const pthread_t other = spawn(emit, (void*)atol(*words));
  emit((void*)atol(*words));
  pthread_join(other, NULL);
  ranges("a new name", 1);
  printf("finished\n");
  return 5;
}

static int fly(char** words) {
  const long long until = nanoseconds() + atol(*words) * 1000000LL;
  long rounds = 0;
  longpole_begin("whole flight");
  ranges("take-off", 1);
  for (; nanoseconds() < until; ++rounds) ranges("step", 100), usleep(200);
  ranges("landing", 1);
  printf("%ld\n", 100 * rounds);
  fflush(stdout);
  return raise(SIGKILL);
}

static int nest(char** words) {
  for (long depth = atol(*words); depth > 0; --depth) longpole_begin("level");
  for (long depth = atol(*words) + 5; depth > 0; --depth) longpole_end();
  ranges("afterwards", 1);
  return 0;
}

/* They are read, each ended by a null, into one buffer. */
static int name_from_input(char** unused) {
  char* name = NULL;
  size_t room = 0;
  while (getdelim(&name, &room, 0, stdin) > 0) ranges(name, 1);
  ranges(*unused, 1);
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  SCENE("churn", churn);
  SCENE("leave-first", leave_first);
  SCENE("interrupted", interrupted);
  SCENE("lifetime", lifetime);
  SCENE("flood", flood);
  SCENE("fly", fly);
  SCENE("nest", nest);
  SCENE("names", name_from_input);
  return 2;
}

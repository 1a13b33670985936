/* Programs that do not end well. */
#include "scene.h"

static pthread_barrier_t both_ready;

static void* stay_blocked(void* unused) {
  ranges("worker step", 30);
  longpole_begin("worker blocked");
  pthread_barrier_wait(&both_ready);
  for (;;) pause();
  return unused;
}

static void work_until_midway(void) {
  pthread_barrier_init(&both_ready, NULL, 2);
  longpole_begin("main");
  longpole_stop(longpole_start("finished free"));
  longpole_start("open free");
  ranges("step", 1000);
  spawn(stay_blocked, NULL);
  pthread_barrier_wait(&both_ready);
  longpole_begin("last");
  longpole_mark("last words");
}

static int overflow_stack(volatile int depth) {
  volatile char page[4096];
  page[0] = (char)depth;
  return depth < 0 ? 0 : overflow_stack(depth + 1) + page[0];
}

static int die(char** how) {
  const struct rlimit no_core = {0, 0}, a_second = {1, 5}, small_stack = {1 << 20, 1 << 20};
  setrlimit(RLIMIT_CORE, &no_core);
  work_until_midway();
  if (!strcmp(*how, "kill")) raise(SIGKILL);
  if (!strcmp(*how, "segv")) *(volatile int*)8 = 0;
  if (!strcmp(*how, "abort")) abort();
  if (!strcmp(*how, "_exit")) _exit(7);
  if (!strcmp(*how, "exit")) exit(8);
  if (!strcmp(*how, "stack")) return setrlimit(RLIMIT_STACK, &small_stack), overflow_stack(0);
  if (!strcmp(*how, "cpu-limit")) setrlimit(RLIMIT_CPU, &a_second);
  while (!strcmp(*how, "cpu-limit")) nanoseconds();
  return 1;
}

/* Each line of input asks for one more range. */
static int hang(char** ignored_signal) {
  char line[16];
  if (*ignored_signal) signal(atoi(*ignored_signal), SIG_IGN);
  work_until_midway();
  do {
    printf("%d\n", getpid());
    fflush(stdout);
  } while (fgets(line, sizeof line, stdin) && (ranges("asked for", 1), 1));
  for (;;) pause();
}

/* The steps begun are no fewer than `surely` and no more than `perhaps`. */
struct counts {
  volatile long surely, perhaps;
};

static void step_for_ever(struct counts* counts, int is_free) {
  longpole_begin("main");
  for (;;) {
    ++counts->perhaps;
    const uint64_t range = is_free ? longpole_start("step") : (longpole_begin("step"), 0);
    ++counts->surely;
    is_free ? longpole_stop(range) : longpole_end();
  }
}

/* Kills children at random moments: a quarter while the recorder starts, the rest in their loop. */
static int kill_at_random(char** words) {
  const int children = atoi(words[0]);
  struct counts* counts =
      mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  srand(atoi(words[1]));
  for (int child = 0; child < children; ++child) {
    *counts = (struct counts){0, 0};
    const pid_t pid = fork();
    if (pid == 0) step_for_ever(counts, child % 4 == 1);
    while (child % 4 && !counts->surely) usleep(50);
    usleep(rand() % 700);
    kill(pid, SIGKILL);
    CHECK(WIFSIGNALED(status_of(pid)));
    printf("%d %ld %ld\n", pid, counts->surely, counts->perhaps);
    fflush(stdout);
  }
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  SCENE("die", die);
  SCENE("hang", hang);
  SCENE("kill-at-random", kill_at_random);
  return 2;
}

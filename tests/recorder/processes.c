/* Programs that fork, exec and detach. */
#include <spawn.h>
#include <sys/syscall.h>

#include "scene.h"

extern char** environ;
static char* self;
static pid_t pretended_pid;

/* Stands in for a process on another host. It takes effect in a program linked with -rdynamic. */
pid_t getpid(void) { return pretended_pid ? pretended_pid : (pid_t)syscall(SYS_getpid); }

static int leaf(char** words) {
  if (words[1]) pretended_pid = atoi(words[1]);
  ranges(words[0], 3);
  return 0;
}

static int family(char** unused) {
  pid_t child;
  longpole_begin("parent");
  ranges("before", 2);
  if ((child = fork()) == 0) {
    longpole_end(); /* its parent's */
    ranges("before", 4);
    if (fork() == 0) exit(leaf((char*[]){"grandchild", NULL}));
    exit(wait(NULL) < 0);
  }
  CHECK(status_of(child) == 0);
  if ((child = fork()) == 0) longpole_end(), exit(0);
  CHECK(status_of(child) == 0);
  if ((child = vfork()) == 0) _exit(execl(self, self, "leaf", "vforked", NULL));
  CHECK(status_of(child) == 0);
  CHECK(!posix_spawn(&child, self, NULL, NULL, (char*[]){self, "leaf", "spawned", NULL}, environ));
  CHECK(status_of(child) == 0);
  ranges("after", 5);
  longpole_end();
  longpole_begin("replaced");
  return execl(self, self, "leaf", "after exec", *unused, NULL);
}

static int is_done;

static void* record_new_names(void* count) {
  while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED) && *(long*)count < 1500) {
    char name[32];
    snprintf(name, sizeof name, "busy %ld", ++*(long*)count);
    longpole_stop(longpole_start(name));
    ranges(name, 9);
  }
  return NULL;
}

/* These are registered before the recorder's, as a library's may be, and so run between them. */
static void before_fork(void) { longpole_begin("forking"); }
static void in_parent(void) { longpole_end(); }
static void in_child(void) { longpole_end(), longpole_mark("new in a child's handler"); }

static void register_first(int argc, char** argv) {
  if (argc > 1 && !strcmp(argv[1], "fork-among-threads")) {
    pthread_atfork(before_fork, in_parent, in_child);
  }
}
__attribute__((section(".preinit_array"), used)) static void (*first)(int, char**) = register_first;

static int fork_among_threads(char** words) {
  long counts[2] = {0, 0};
  ranges("first", 1);
  const pthread_t one = spawn(record_new_names, counts), two = spawn(record_new_names, counts + 1);
  for (int forks = atoi(*words); forks > 0; --forks) {
    const pid_t child = fork();
    if (child == 0) longpole_stop(longpole_start("child")), ranges("child", 2), exit(0);
    CHECK(status_of(child) == 0);
  }
  __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
  pthread_join(one, NULL), pthread_join(two, NULL);
  printf("%ld\n", 10 * (counts[0] + counts[1]));
  return 0;
}

/* The recorder must neither take the lowest descriptor, nor write to what has become another's. */
static int daemonize(char** words) {
  ranges("foreground", 1);
  const pid_t child = fork();
  if (child) return status_of(child) != 0;
  setsid();
  CHECK(chdir("/") == 0);
  for (int round = 0; round < 3000; ++round) {
    ranges("daemon", 50);
    for (int descriptor = 0; descriptor < 8; ++descriptor) close(descriptor);
    CHECK(open(words[0], O_WRONLY | O_APPEND | O_CREAT, 0600) == 0);
    CHECK(write(0, "x", 1) == 1);
  }
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  self = argv[0];
  SCENE("leaf", leaf);
  SCENE("family", family);
  SCENE("fork-among-threads", fork_among_threads);
  SCENE("daemon", daemonize);
  return 2;
}

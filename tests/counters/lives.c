/* Threads and processes that fault in known numbers of pages, and end in different ways. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static void* fault(void* count) {
  const size_t bytes = (size_t)count * 4096;
  char* pages = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < bytes; at += 4096) pages[at] = 1;
  munmap(pages, bytes);
  printf("%d %zu\n", gettid(), (size_t)count);
  return NULL;
}

/* The C library starts it without pthread_create. */
static int fault_unannounced(void* count) {
  usleep(300000);
  return fault(count), 0;
}

static void* fault_late(void* count) { return usleep(10000), fault(count); }

static int descriptors(void) {
  int count = 0;
  DIR* listing = opendir("/proc/self/fd");
  while (readdir(listing)) ++count;
  return closedir(listing), count;
}

int main(int count, char** words) {
  pthread_t thread;
  if (count == 1) return 0;
  if (!strcmp(words[1], "descriptors")) return printf("%d\n", descriptors()), 3;
  if (!strcmp(words[1], "pthread_exit")) {
    pthread_create(&thread, NULL, fault_late, (void*)500);
    pthread_exit(NULL);
  }
  if (!strcmp(words[1], "unannounced")) {
    thrd_t other;
    thrd_create(&other, fault_unannounced, (void*)700);
    return thrd_join(other, NULL);
  }
  for (int file = 3; file < 100; ++file) close(file);
  for (size_t pages = 1000; pages <= 3000; pages += 1000) {
    pthread_create(&thread, NULL, fault, (void*)pages);
    pthread_join(thread, NULL);
  }
  fflush(stdout);
  if (fork() == 0) fault((void*)4000), fflush(stdout), _exit(0);
  wait(NULL);
  if (fork() == 0) execl(words[0], words[0], NULL), abort();
  wait(NULL);
  fault((void*)5000);
}

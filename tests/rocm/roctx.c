// A stand-in for libroctx64.so. Its ids are unlike any that the recorder would make up.

#include <stdint.h>

static int (*tracer)(int domain, int operation, void* data);
static __thread int level;

static void tell(int operation, const char* message, uint64_t id) {
  if (tracer) tracer(6, operation, (uint64_t[]){(uint64_t)message, id});
}

void roctxRegisterTracerCallback(void* callback) { tracer = callback; }
void roctxMarkA(const char* message) { tell(0, message, 0); }
int roctxRangePushA(const char* message) { return tell(1, message, 0), level++; }
int roctxRangePop(void) { return tell(2, 0, 0), level > 0 ? --level : -1; }
void roctxRangeStop(uint64_t id) { tell(4, 0, id); }

uint64_t roctxRangeStartA(const char* message) {
  static uint64_t last = 500;
  return tell(3, message, ++last), last;
}

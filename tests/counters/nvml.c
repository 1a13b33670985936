/* A stand-in for NVML, with the two GPUs of the stand-in CUDA. STAND_IN_NVML chooses its mood. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int is(const char* mood) {
  const char* chosen = getenv("STAND_IN_NVML");
  return chosen && !strcmp(chosen, mood);
}

static int rounds;

int nvmlInit_v2(void) { return is("forbidden") ? 4 : 0; }
const char* nvmlErrorString(int error) { return error == 4 ? "Insufficient Permissions" : "?"; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, long* gpu) {
  *gpu = !strcmp(id, "0000:1B:00.0") ? 1 : !strcmp(id, "0000:2A:00.0") ? 2 : 0;
  return *gpu ? 0 : 6;
}

int nvmlDeviceGetUtilizationRates(long gpu, unsigned rates[2]) {
  return ++rounds, rates[0] = 90 + gpu, rates[1] = 40, 0;
}

int nvmlDeviceGetMemoryInfo_v2(long gpu, uint64_t memory[5]) {
  return memory[4] = (uint64_t)gpu << 33, (uint32_t)memory[0] == (40 | 2 << 24) ? 0 : 25;
}

int nvmlDeviceGetClockInfo(long gpu, int type, unsigned* megahertz) {
  return *megahertz = type == 2 ? 2619 : is("hot") && rounds > 2 ? 1200 : 1980, 0;
}

int nvmlDeviceGetPowerUsage(long gpu, unsigned* milliwatts) {
  return *milliwatts = 350500, gpu == 2 ? 3 : 0;
}

int nvmlDeviceGetTotalEnergyConsumption(long gpu, uint64_t* millijoules) {
  static uint64_t used[3];
  return *millijoules = 7000000000 + (used[gpu] += 2000), 0;
}

/* The name that drivers before 535 have. */
int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, uint64_t* reasons) {
  return *reasons = is("hot") && rounds > 2 ? 0x20 : 0x1, 0;
}

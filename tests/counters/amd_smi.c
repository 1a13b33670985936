/* A stand-in for AMD SMI of the version STAND_IN_SMI, with records of that version's sizes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int version(void) { return atoi(getenv("STAND_IN_SMI")); }

int amdsmi_init(uint64_t flags) { return puts("chatter"), fflush(stdout), flags == 2 ? 0 : 1; }
int amdsmi_get_lib_version(uint32_t* fields) { return fields[0] = version(), 0; }

int amdsmi_get_processor_handle_from_bdf(uint64_t bdf, long* gpu) {
  return *gpu = 1, bdf == (1 << 16 | 0xc2 << 8) ? 0 : 7;
}

int amdsmi_get_gpu_activity(long gpu, uint32_t fields[16]) {
  return memset(fields, 0, 64), fields[0] = 75, fields[1] = 0xFFFF, 0;
}

int amdsmi_get_gpu_memory_usage(long gpu, int type, uint64_t* bytes) {
  return *bytes = 3ULL << 32, type;
}

int amdsmi_get_clock_info(long gpu, int type, uint32_t fields[8]) {
  return memset(fields, 0, 32), fields[0] = type == 0 ? 2100 : type == 4 ? 1300 : 0, 0;
}

/* Version 24 has an MI250, which gives an average, and the others an MI300. */
int amdsmi_get_power_info(long gpu, uint32_t* fields) {
  memset(fields, 0xFF, version() == 24 ? 68 : version() == 25 ? 40 : 192);
  if (version() == 24) fields[0] = 0xFFFF;
  return fields[version() == 24 ? 1 : 2] = 550, 0;
}

int amdsmi_get_energy_count(long gpu, uint64_t* count, float* microjoules, uint64_t* time) {
  return *count = 4000000, *microjoules = 15.25, 0;
}

// A stand-in for libamdhip64.so, which only announces itself.

int rocprofiler_register_library_api_table(const char*, void*, unsigned, void**, long, void*);

int stand_in_start(void) {
  void* table = 0;
  long id;
  return rocprofiler_register_library_api_table("hip", 0, 0, &table, 1, &id);
}

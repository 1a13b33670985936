// What the files of longpole._markers share.
#pragma once

#include <Python.h>

#include <string>

#include "longpole.h"

inline const longpole_functions* recorder = nullptr;  // null if the program is not being recorded

// Any str as a C string, which may lie in `repaired`.
const char* c_string_of(PyObject* text, std::string& repaired);
// A small dict of numbers and strings as JSON in bytes. Gives None for any other.
PyObject* scalars_as_json(PyObject* module, PyObject* args);

extern PyTypeObject counter_type;

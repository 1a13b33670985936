#include "python/parts.hpp"

namespace {

struct Counter {
  PyObject base;
  PyObject* definition;             // the constructor's arguments
  const longpole_counter* counter;  // null unless it is recorded
};

Counter& as_counter(PyObject* object) { return *reinterpret_cast<Counter*>(object); }

PyObject* make_counter(PyTypeObject* python_type, PyObject* given, PyObject*) {
  PyObject *name, *unit;
  int type, scope, device;
  if (!PyArg_ParseTuple(given, "UUiii:counter", &name, &unit, &type, &scope, &device))
    return nullptr;
  Counter* made = PyObject_New(Counter, python_type);
  if (!made) return nullptr;
  made->definition = Py_NewRef(given);
  std::string repaired[2];
  made->counter =
      recorder ? recorder->define_counter(c_string_of(name, repaired[0]),
                                          c_string_of(unit, repaired[1]), type, scope, device)
               : nullptr;
  return &made->base;
}

// Converting a GPU tensor waits for the GPU, so that is done only for a value that is kept. No
// value may make a program fail only because it is recorded.
PyObject* sample(PyObject* self, PyObject* value) {
  if (!PyNumber_Check(value)) {
    return PyErr_Format(PyExc_TypeError, "a counter's value must be a number, not %s",
                        Py_TYPE(value)->tp_name);
  }
  const longpole_counter* counter = as_counter(self).counter;
  if (!counter) Py_RETURN_NONE;
  if (!PyFloat_Check(value) && !PyLong_Check(value) && !recorder->is_recording()) Py_RETURN_NONE;
  double number = PyFloat_AsDouble(value);
  if (number == -1 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return nullptr;
    PyErr_Clear();
    number = NAN;
  }
  recorder->sample(counter, number);
  Py_RETURN_NONE;
}

PyObject* reduce_counter(PyObject* self, PyObject*) {
  return PyTuple_Pack(2, Py_TYPE(self), as_counter(self).definition);
}

void free_counter(PyObject* self) {
  Py_DECREF(as_counter(self).definition);
  PyObject_Free(self);
}

PyMethodDef counter_methods[] = {{"sample", sample, METH_O, "Records the counter's value, now."},
                                 {"__reduce__", reduce_counter, METH_NOARGS},
                                 {}};

}  // namespace

PyTypeObject counter_type = {.ob_base = PyVarObject_HEAD_INIT(nullptr, 0)  //
                                            .tp_name = "longpole._markers.Counter",
                             .tp_basicsize = sizeof(Counter),
                             .tp_dealloc = free_counter,
                             .tp_flags = Py_TPFLAGS_DEFAULT,
                             .tp_methods = counter_methods,
                             .tp_new = make_counter};

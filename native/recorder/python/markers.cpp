// longpole._markers: longpole.h for Python. record/markers.py is its public face.

#include <Python.h>

#include <algorithm>
#include <string>
#include <vector>

#include "longpole.h"
#include "python/parts.hpp"

namespace {

// One use of a span. Threads and tasks may share the object, and leave it in any order.
struct Entry {
  const PyFrameObject* frame;  // only compared
  unsigned long thread;
  uint64_t range;  // 0 if it is on its thread
};

struct Span {
  PyObject base;
  PyObject* name;
  PyObject* args;  // JSON in bytes, or None
  const longpole_name* known_name;
  std::vector<Entry> entries;
};

Span& as_span(PyObject* object) { return *reinterpret_cast<Span*>(object); }

const char* json_of(PyObject* args) { return args == Py_None ? nullptr : PyBytes_AS_STRING(args); }

bool are_name_and_args(PyObject* const* given, Py_ssize_t count) {
  if (count != 2 || (given[1] != Py_None && !PyBytes_Check(given[1]))) {
    return PyErr_SetString(PyExc_TypeError, "expected a name, and bytes or None"), false;
  }
  if (PyUnicode_Check(given[0])) return true;
  PyErr_Format(PyExc_TypeError, "a marker's name must be a str, not %s",
               Py_TYPE(given[0])->tp_name);
  return false;
}

const longpole_name* register_name(PyObject* name) {
  std::string repaired;
  return recorder->name(c_string_of(name, repaired));
}

PyObject* python_function(const char* module_name, const char* name) {
  PyObject* module = PyImport_ImportModule(module_name);
  PyObject* function = module ? PyObject_GetAttrString(module, name) : nullptr;
  Py_XDECREF(module);
  return function;
}

// Whether other work may run on this thread before the span ends: 1, 0, or -1 if interrupted.
int may_be_suspended(PyFrameObject* frame) {
  if (!frame) return 0;
  PyCodeObject* code = PyFrame_GetCode(frame);
  const bool is_plain = !(code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)) &&
                        PyUnicode_CompareWithASCIIString(code->co_name, "__enter__") != 0 &&
                        PyUnicode_CompareWithASCIIString(code->co_name, "enter_context") != 0;
  Py_DECREF(code);
  if (is_plain) return 0;
  static PyObject* judge = nullptr;
  if (!judge) judge = python_function("longpole.record.suspension", "may_be_suspended");
  PyObject* answer = judge ? PyObject_CallOneArg(judge, reinterpret_cast<PyObject*>(frame)) : judge;
  if (!answer) return PyErr_ExceptionMatches(PyExc_Exception) ? (PyErr_Clear(), 0) : -1;
  const bool may = answer == Py_True;
  Py_DECREF(answer);
  return may;
}

PyObject* enter_span(PyObject* self, PyObject*) {
  if (!recorder) Py_RETURN_NONE;
  Span& span = as_span(self);
  PyFrameObject* frame = PyEval_GetFrame();
  const int is_threadless = may_be_suspended(frame);
  if (is_threadless < 0) return nullptr;
  if (!span.known_name) span.known_name = register_name(span.name);
  Entry& entry = span.entries.emplace_back(Entry{frame, PyThread_get_thread_ident(), 0});
  if (is_threadless) {
    entry.range = recorder->start(span.known_name, json_of(span.args));
  } else {
    recorder->begin_owned(span.known_name, self, json_of(span.args));
  }
  Py_RETURN_NONE;
}

// A `with` statement leaves from the frame that entered. Anything else gets the likeliest entry.
std::vector<Entry>::reverse_iterator entry_to_leave(std::vector<Entry>& entries) {
  const PyFrameObject* frame = PyEval_GetFrame();
  const unsigned long thread = PyThread_get_thread_ident();
  auto best = entries.rend();
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->thread != thread && !entry->range) continue;
    if (entry->frame == frame) return entry;
    if (best == entries.rend() || (best->thread != thread && entry->thread == thread)) best = entry;
  }
  return best;
}

PyObject* exit_span(PyObject* self, PyObject* const*, Py_ssize_t) {
  std::vector<Entry>& entries = as_span(self).entries;
  if (entries.empty()) Py_RETURN_NONE;
  const auto entry = entry_to_leave(entries);
  if (entry == entries.rend()) Py_RETURN_NONE;
  entry->range ? recorder->stop(entry->range) : void(recorder->end_owned(self));
  entries.erase(std::next(entry).base());
  Py_RETURN_NONE;
}

PyObject* reduce_span(PyObject* self, PyObject*) {
  return Py_BuildValue("O(OO)", Py_TYPE(self), as_span(self).name, as_span(self).args);
}

PyObject* decorate_with_span(PyObject* self, PyObject* positional, PyObject* keywords) {
  if (PyTuple_GET_SIZE(positional) != 1 || (keywords && PyDict_GET_SIZE(keywords))) {
    return PyErr_Format(PyExc_TypeError, "a span decorates one function");
  }
  PyObject* decorate = python_function("longpole.record.decorator", "decorate");
  if (!decorate) return nullptr;
  PyObject* wrapper = PyObject_CallFunctionObjArgs(decorate, PyTuple_GET_ITEM(positional, 0),
                                                   as_span(self).name, as_span(self).args, nullptr);
  Py_DECREF(decorate);
  return wrapper;
}

PyObject* make_span(PyObject* type, PyObject* const* given, size_t count, PyObject*) {
  if (!are_name_and_args(given, PyVectorcall_NARGS(count))) return nullptr;
  Span* span = PyObject_New(Span, reinterpret_cast<PyTypeObject*>(type));
  if (!span) return nullptr;
  span->name = Py_NewRef(given[0]);
  span->args = Py_NewRef(given[1]);
  span->known_name = nullptr;
  new (&span->entries) std::vector<Entry>;
  return &span->base;
}

void free_span(PyObject* self) {
  Span& span = as_span(self);
  Py_DECREF(span.name);
  Py_DECREF(span.args);
  span.entries.~vector();
  PyObject_Free(self);
}

PyObject* mark(PyObject*, PyObject* const* given, Py_ssize_t count) {
  if (!are_name_and_args(given, count)) return nullptr;
  if (recorder) recorder->mark(register_name(given[0]), json_of(given[1]));
  Py_RETURN_NONE;
}

// Other threads run meanwhile, as a flush waits for the disk.
template <void (*action)()>
PyObject* control(PyObject*, PyObject*) {
  if (!recorder) Py_RETURN_NONE;
  PyThreadState* state = PyEval_SaveThread();
  action();
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

PyCFunction fast(PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyMethodDef span_methods[] = {{"__enter__", enter_span, METH_NOARGS},
                              {"__exit__", fast(exit_span), METH_FASTCALL},
                              {"__reduce__", reduce_span, METH_NOARGS},
                              {}};

PyTypeObject span_type = {.ob_base = PyVarObject_HEAD_INIT(nullptr, 0)  //
                                         .tp_name = "longpole._markers.Span",
                          .tp_basicsize = sizeof(Span),
                          .tp_dealloc = free_span,
                          .tp_call = decorate_with_span,
                          .tp_flags = Py_TPFLAGS_DEFAULT,
                          .tp_methods = span_methods,
                          .tp_new =
                              [](PyTypeObject* type, PyObject* given, PyObject* keywords) {
                                return PyVectorcall_Call(&type->ob_base.ob_base, given, keywords);
                              },
                          .tp_vectorcall = make_span};

PyMethodDef functions[] = {{"mark", fast(mark), METH_FASTCALL},
                           {"scalars_as_json", scalars_as_json, METH_O},
                           {"pause", control<longpole_pause>, METH_NOARGS},
                           {"resume", control<longpole_resume>, METH_NOARGS},
                           {"flush", control<longpole_flush>, METH_NOARGS},
                           {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "longpole._markers", nullptr, -1, functions};

}  // namespace

PyMODINIT_FUNC PyInit__markers() {
  recorder = longpole_recorder();
  PyObject* module = PyModule_Create(&definition);
  if (!module) return nullptr;
  if (PyModule_AddType(module, &span_type) < 0 || PyModule_AddType(module, &counter_type) < 0 ||
      PyModule_AddObjectRef(module, "HAS_RECORDER", recorder ? Py_True : Py_False) < 0) {
    Py_CLEAR(module);
  }
  return module;
}

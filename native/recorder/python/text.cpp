#include <charconv>
#include <cmath>
#include <string_view>

#include "python/parts.hpp"

namespace {

class SmallJson {
 public:
  // These give false for what does not fit, or needs Python's own encoder.
  bool add(std::string_view text) {
    if (text.size() > static_cast<size_t>(std::end(bytes_) - end_)) return false;
    end_ += text.copy(end_, text.size());
    return true;
  }

  bool add_value(PyObject* value) {
    if (PyUnicode_CheckExact(value)) return add_string(value);
    if (PyLong_CheckExact(value)) {
      int overflows = 0;
      const long long number = PyLong_AsLongLongAndOverflow(value, &overflows);
      return !overflows && add_number(number);
    }
    if (PyFloat_Check(value)) return add_real(PyFloat_AS_DOUBLE(value));
    if (PyBool_Check(value)) return add(value == Py_True ? "true" : "false");
    return value == Py_None && add("null");
  }

  PyObject* to_bytes() const { return PyBytes_FromStringAndSize(bytes_, end_ - bytes_); }

 private:
  template <class Number>
  bool add_number(Number number) {
    const auto [end, error] = std::to_chars(end_, std::end(bytes_), number);
    end_ = end;
    return error == std::errc();
  }

  bool add_real(double number) {
    const char* const start = end_;
    if (!std::isfinite(number) || !add_number(number)) return false;
    const std::string_view digits(start, end_ - start);
    return digits.find_first_of(".e") != digits.npos || add(".0");
  }

  bool add_string(PyObject* value) {
    Py_ssize_t size = 0;
    const char* const start = PyUnicode_AsUTF8AndSize(value, &size);
    if (!start) return PyErr_Clear(), false;
    const std::string_view text(start, size);
    if (!add("\"") || !add(text)) return false;
    for (const unsigned char byte : text) {
      if (byte < ' ' || byte == '"' || byte == '\\') return false;
    }
    return add("\"");
  }

  char bytes_[1024];
  char* end_ = bytes_;
};

}  // namespace

PyObject* scalars_as_json(PyObject*, PyObject* args) {
  if (!PyDict_CheckExact(args) || PyDict_GET_SIZE(args) == 0) Py_RETURN_NONE;
  SmallJson json;
  PyObject *key, *value;
  std::string_view separator = "{";
  for (Py_ssize_t place = 0; PyDict_Next(args, &place, &key, &value); separator = ",") {
    if (!(PyUnicode_CheckExact(key) && json.add(separator) && json.add_value(key) &&
          json.add(":") && json.add_value(value))) {
      Py_RETURN_NONE;
    }
  }
  return json.add("}") ? json.to_bytes() : Py_NewRef(Py_None);
}

const char* c_string_of(PyObject* text, std::string& repaired) {
  Py_ssize_t size = 0;
  const char* const plain = PyUnicode_AsUTF8AndSize(text, &size);
  if (plain && strlen(plain) == static_cast<size_t>(size)) return plain;
  PyErr_Clear();
  PyObject* bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
  if (!bytes) return PyErr_Clear(), "";
  for (const char byte : std::string_view(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes))) {
    repaired += byte ? std::string_view(&byte, 1) : "\uFFFD";
  }
  Py_DECREF(bytes);
  return repaired.c_str();
}

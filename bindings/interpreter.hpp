// Releasing the GIL and calling Python, in ways that are safe while the interpreter exits.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <array>

namespace transom::python {

namespace nb = nanobind;

/// Makes a call of Python's C interface that may have to take the GIL. Before 3.14, a daemon thread
/// that asks for it during exit is ended by unwinding its stack, which would abort the process. So
/// such a thread sleeps here instead, as it does in later releases.
template <class Call>
[[gnu::noinline]] PyObject* surviving_exit(const Call& call) {
  struct Sleeper {
    bool has_returned = false;
    ~Sleeper() {
      while (!has_returned) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } sleeper;
  PyObject* result = call();
  sleeper.has_returned = true;
  return result;
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    surviving_exit([this] {
      PyEval_RestoreThread(thread_);
      return nullptr;
    });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// For a call that returns a new reference, or null with an error.
template <class Call>
nb::object result_of(const Call& call) {
  PyObject* result = surviving_exit(call);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

template <auto Vectorcall = PyObject_Vectorcall, class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  const std::array<PyObject*, sizeof...(Arguments)> stack{arguments.ptr()...};
  return result_of([&] { return Vectorcall(function.ptr(), stack.data(), stack.size(), nullptr); });
}

inline nb::object call_with(nb::handle function, const nb::tuple& arguments) {
  return result_of([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
}

/// For an attribute whose getter may run Python code.
inline nb::object attribute_of(nb::handle object, nb::handle name) {
  return result_of([&] { return PyObject_GetAttr(object.ptr(), name.ptr()); });
}

template <class... Arguments>
nb::object call_method(nb::handle self, nb::handle name, const Arguments&... arguments) {
  return call<PyObject_VectorcallMethod>(name, self, arguments...);
}

inline nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

/// The caller sets every entry.
inline nb::tuple new_tuple(Py_ssize_t size) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(size));
  if (!tuple.is_valid()) throw nb::python_error();
  return tuple;
}

}  // namespace transom::python

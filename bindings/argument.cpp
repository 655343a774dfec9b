// Reads one Python argument as a number, a flag or a name, and words the errors.
#include "argument.hpp"

namespace transom::python {
namespace {

/// The value of an enumeration, from its first to `last`, that name_of() spells as `name`.
template <class Enum>
std::optional<Enum> named(std::string_view name, Enum last) {
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  return std::nullopt;
}

}  // namespace

Argument Argument::operator[](Py_ssize_t at) const {
  Argument entry = *this;
  entry.value_ = PySequence_Fast_ITEMS(value_.ptr())[at];
  return entry;
}

bool Argument::flag() const {
  if (!PyBool_Check(value_.ptr())) wrong_type("a bool");
  return value_.ptr() == Py_True;
}

std::int64_t Argument::integer() const {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(value_.ptr(), &overflow);
  if (PyBool_Check(value_.ptr()) || (value == -1 && PyErr_Occurred() != nullptr)) {
    wrong_type("an int, or a sequence of ints");
  }
  if (overflow != 0) refuse("must fit in 64 bits");
  return value;
}

double Argument::real() const {
  const double value = PyFloat_AsDouble(value_.ptr());
  if (value == -1 && PyErr_ExceptionMatches(PyExc_OverflowError) != 0) {
    PyErr_Clear();
    refuse("must fit in a float");
  }
  if (PyBool_Check(value_.ptr()) || (value == -1 && PyErr_Occurred() != nullptr)) {
    wrong_type("a number, or a sequence of numbers");
  }
  return value;
}

std::string_view Argument::text() const {
  Py_ssize_t length = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(value_.ptr(), &length);
  if (characters == nullptr) wrong_type("a string");
  return {characters, static_cast<std::size_t>(length)};
}

Mode Argument::mode() const {
  if (const auto mode = named(text(), Mode::Lanczos)) return *mode;
  refuse("must be 'nearest', 'nearest-exact', 'linear', 'bilinear', 'trilinear', 'bicubic', ",
         "'area' or 'lanczos'");
}

void Argument::wrong_type(std::string_view expected) const {
  PyErr_Clear();
  throw nb::type_error(
      core::concat(op_, ": ", name_, " must be ", expected, ", got ", quoted()).c_str());
}

std::string Argument::quoted() const { return nb::repr(whole_).c_str(); }

std::optional<DType> dtype_named(std::string_view name) { return named(name, DType::Float64); }

nb::tuple to_tuple(const Dims& values) {
  nb::tuple tuple = new_tuple(values.size());
  for (int at = 0; at < values.size(); ++at) {
    PyTuple_SET_ITEM(tuple.ptr(), at, nb::int_(values[at]).release().ptr());
  }
  return tuple;
}

}  // namespace transom::python

// PyTorch's own operators as calls of transom.functional, and the short way through enable().
#include <cmath>

#include "calls.hpp"
#include "module.hpp"
#include "operators.hpp"

namespace transom::python {
namespace {

nb::tuple slice(const nb::tuple& values, std::size_t first, std::size_t last = PY_SSIZE_T_MAX) {
  PyObject* part =
      PyTuple_GetSlice(values.ptr(), static_cast<Py_ssize_t>(first), static_cast<Py_ssize_t>(last));
  if (part == nullptr) throw nb::python_error();
  return nb::steal<nb::tuple>(part);
}

/// The dispatcher leaves out trailing arguments that have their default values.
nb::tuple completed(const nb::tuple& given, const nb::tuple& defaults) {
  return nb::borrow<nb::tuple>(given + slice(defaults, given.size()));
}

bool scales_give_size(nb::handle input_shape, nb::handle size, const nb::tuple& scales) {
  const Dims before = Argument("interpolate", "input", input_shape).integers();
  const Dims after = Argument("interpolate", "size", size).integers();
  if (before.size() != after.size() + 2 || std::cmp_not_equal(scales.size(), after.size())) {
    return false;
  }
  for (int axis = 0; axis < after.size(); ++axis) {
    const Argument scale("interpolate", "scale_factor", scales[axis]);
    if (scale.is_none()) return false;
    const double scaled = std::trunc(static_cast<double>(before[axis + 2]) * scale.real());
    if (scaled != static_cast<double>(after[axis])) return false;
  }
  return true;
}

/// aten has both sizes and scales, which agree whenever `F.interpolate` made the call.
nb::tuple resize_arguments(nb::handle mode, nb::handle antialias, nb::handle input_shape,
                           nb::handle size, const nb::tuple& rest) {
  const bool picks = Argument("interpolate", "mode", mode).text().starts_with("nearest");
  const nb::handle align_corners = picks ? nb::handle(Py_None) : nb::handle(rest[0]);
  const nb::tuple scales = slice(rest, picks ? 0 : 1);
  bool has_scales = false;
  for (const nb::handle scale : scales) has_scales |= PyObject_IsTrue(scale.ptr()) == 1;
  if (align_corners.is(Py_True) || !has_scales) {
    return nb::make_tuple(size, nb::none(), mode, align_corners, nb::none(), antialias);
  }
  if (!scales_give_size(input_shape, size, scales)) {
    core::refuse("interpolate", "scales ", nb::repr(scales).c_str(), " do not give the size ",
                 nb::repr(size).c_str());
  }
  return nb::make_tuple(nb::none(), scales, mode, align_corners, nb::none(), antialias);
}

struct Call {
  nb::tuple inputs;
  nb::tuple arguments;
};

/// `constants` are those of an `aten.Forward`.
Call from_aten(nb::handle name, const nb::tuple& constants, const nb::tuple& values) {
  switch (operator_named(name).kind) {
    case Kind::Linear:
      return {completed(values, constants), nb::tuple()};
    case Kind::Interpolate:
      return {slice(values, 0, 1),
              resize_arguments(constants[0], constants[1], nb::getattr(values[0], "shape"),
                               values[1], slice(values, 2))};
    default:
      return {slice(values, 0, 1), completed(slice(values, 1), constants)};
  }
}

/// A kernel for the dispatcher that runs the ordinary calls, and passes `general` all the others.
struct Shortcut {
  nb::object name;
  nb::tuple constants;
  bool is_autograd;
  nb::set dtypes;
  nb::object this_thread;
  nb::object general;
  nb::handle dtype = interned("dtype");
  nb::handle is_handing_off = interned("is_handing_off");

  nb::object operator()(const nb::args& keys_and_values) const {
    const nb::object results = try_call(slice(keys_and_values, 1));
    return results.is_none() ? call_with(general, keys_and_values) : results;
  }

  [[nodiscard]] nb::object try_call(const nb::tuple& values) const {
    const bool is_linear = operator_named(name).kind == Kind::Linear;
    const Route route = route_of(is_linear ? values : slice(values, 0, 1));
    // Below autograd's key, the call has been recorded already if it has to be.
    if (route == Route::Dispatched || (route == Route::Recorded && !is_autograd) ||
        !dtypes.contains(nb::getattr(values[0], dtype)) ||
        nb::getattr(this_thread, is_handing_off).is(Py_True)) {
      return nb::none();
    }
    try {
      const auto [inputs, arguments] = from_aten(name, constants, values);
      return try_forward(route, name, inputs, arguments);
    } catch (const ArgumentError&) {
      return nb::none();
    }
  }
};

}  // namespace

void define_aten(nb::module_& module) {
  module.def("resize_arguments", resize_arguments);
  module.def("from_aten", [](nb::handle name, const nb::tuple& constants, const nb::tuple& values) {
    const auto [inputs, arguments] = from_aten(name, constants, values);
    return nb::make_tuple(inputs, arguments);
  });
  module.def("shortcut", [](nb::object name, nb::tuple constants, bool is_autograd, nb::set dtypes,
                            nb::object this_thread, nb::object general) {
    return nb::cpp_function(Shortcut{std::move(name), std::move(constants), is_autograd,
                                     std::move(dtypes), std::move(this_thread),
                                     std::move(general)});
  });
}

}  // namespace transom::python

// Intercepts max pooling, global averages and `linear` at PyTorch's Python functions.
//
// The functions that PyTorch takes apart before they reach a device: max pooling would always write
// int64 indices, a global average become `mean`, and `linear` a matrix product.
//
// A kernel in the dispatcher would stop exporters from taking them apart, and another Python object
// would be unknown to tracers. So `enable()` sets the vectorcall slot of PyTorch's own function
// object. It takes only ordinary eager calls, and passes every other on as it came.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "calls.hpp"
#include "core/layout.hpp"
#include "device_kernels.hpp"
#include "linear_rules.hpp"
#include "module.hpp"
#include "switch.hpp"

namespace transom::python {
namespace {

/// A node in Python costs more time than it saves on a call of fewer bytes: 20 us on the CPU, and
/// 60 on CUDA. There no product wins that back, and max pooling only through the size of its
/// indices.
struct LeastRecorded {
  std::int64_t max_pool_input;
  std::int64_t average_input;
  std::int64_t weight;
  std::int64_t maxima;  // A count of outputs.
};

constexpr LeastRecorded kOnCpu{64 << 10, 8 << 20, 4 << 20, 0};
constexpr LeastRecorded kOnCuda{4 << 20, 96 << 20, INT64_MAX, 4 << 20};
constexpr LeastRecorded kInTests{64 << 10, 64 << 10, 4 << 20, 0};

bool uses_test_limits = false;

/// A `transom._torch.composites.Composite`, with its function's own way in. Kept until exit.
struct Composite {
  nb::handle function;
  vectorcallfunc original;
  NamedOperator* named;
  nb::handle parameters;  // A tuple of names.
  nb::handle defaults;    // A tuple, for the last of them.
  nb::handle may_record;  // These are its methods. Only `linear` has the last.
  nb::handle record;
  nb::handle autocast;
};

std::vector<Composite>& composites() {
  static auto* const all = new std::vector<Composite>;
  return *all;
}

struct PythonCall {
  std::span<PyObject* const> positional;
  nb::handle keywords;  // A tuple of names or null. Their values follow the positional ones.

  [[nodiscard]] std::size_t keyword_count() const { return keywords ? nb::len(keywords) : 0; }
  [[nodiscard]] PyObject* keyword_value(std::size_t at) const {
    return positional.data()[positional.size() + at];
  }
};

/// One value for each parameter, or None if the call does not fit them.
nb::object bind(const Composite& composite, const PythonCall& given) {
  const std::size_t count = nb::len(composite.parameters);
  const std::size_t required = count - nb::len(composite.defaults);
  if (given.positional.size() > count) return nb::none();
  nb::tuple values = new_tuple(static_cast<Py_ssize_t>(count));
  std::size_t keywords_used = 0;
  for (std::size_t at = 0; at < count; ++at) {
    PyObject* value = at < given.positional.size() ? given.positional[at] : nullptr;
    for (std::size_t key = 0; value == nullptr && key < given.keyword_count(); ++key) {
      if (!nb::handle(given.keywords[key]).equal(composite.parameters[at])) continue;
      value = given.keyword_value(key);
      ++keywords_used;
    }
    if (value == nullptr && at < required) return nb::none();
    if (value == nullptr) value = PyTuple_GET_ITEM(composite.defaults.ptr(), at - required);
    PyTuple_SET_ITEM(values.ptr(), at, Py_NewRef(value));
  }
  return keywords_used == given.keyword_count() ? nb::object(values) : nb::none();
}

/// Whether `value` is an int, or a sequence of ints, from `least` to `most`.
bool holds_ints(nb::handle value, long least, long most) {
  const auto fits = [&](PyObject* entry) {
    int overflow = 0;
    if (!PyLong_CheckExact(entry)) return false;
    const long number = PyLong_AsLongAndOverflow(entry, &overflow);
    return overflow == 0 && number >= least && number <= most;
  };
  if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr())) return fits(value.ptr());
  PyObject** entries = PySequence_Fast_ITEMS(value.ptr());
  return std::all_of(entries, entries + PySequence_Fast_GET_SIZE(value.ptr()), fits);
}

const LeastRecorded& least_recorded(bool is_on_cuda) {
  return uses_test_limits ? kInTests : is_on_cuda ? kOnCuda : kOnCpu;
}

/// As far as the size of the input, or of the weight, tells.
bool is_worth_a_node(const NamedOperator& named, const nb::tuple& tensors) {
  const auto [elements, bytes, is_on_cuda] = footprint_of(tensors[named.is_product() ? 1 : 0]);
  const LeastRecorded& least = least_recorded(is_on_cuda);
  if (named.is_product()) return bytes >= least.weight;
  if (!named.selects()) return bytes >= least.average_input;
  return bytes >= least.max_pool_input && elements >= least.maxima;
}

bool has_few_maxima(const NamedOperator& named, const TensorSpec& input,
                    const nb::tuple& arguments) {
  const std::int64_t least = least_recorded(input.device.type == DeviceType::Cuda).maxima;
  if (least == 0) return false;
  const Operator op = parse_operator(named, arguments, input.shape.size(), false);
  return element_count(output_shape(op, input.shape)) < least;
}

/// A call on plain tensors that no mode, transform or tracer is watching.
class OrdinaryCall {
 public:
  OrdinaryCall(const Composite& composite, nb::tuple tensors, Route route)
      : composite_(composite), tensors_(std::move(tensors)), route_(route) {
    const auto has_axis_names = [](nb::handle each) { return !each.is_none() && has_names(each); };
    is_valid_ = route_ != Route::Dispatched && view_tensors(tensors_, inputs_) &&
                std::none_of(tensors_.begin(), tensors_.end(), has_axis_names) &&
                element_count(spec().shape) > 0 && !is_left_to_pytorch(spec().device);
  }

  explicit operator bool() const { return is_valid_; }
  [[nodiscard]] const TensorSpec& spec(std::size_t at = 0) const {
    return inputs_.arrays[at].view.spec;
  }
  [[nodiscard]] bool needs_gradient() const { return route_ == Route::Recorded; }

  [[nodiscard]] bool may_record() const {
    return call(composite_.may_record, tensors_).is(Py_True);
  }

  /// Whether it needs a gradient that only PyTorch should record.
  [[nodiscard]] bool is_recorded_by_pytorch() const {
    return needs_gradient() && !(is_worth_a_node(*composite_.named, tensors_) && may_record());
  }

  /// None if the GPU cannot run it.
  [[nodiscard]] nb::object run(const nb::tuple& arguments) const {
    nb::object results;
    try {
      results = run_forward(*composite_.named, inputs_, arguments, needs_gradient());
    } catch (const DeviceError& error) {
      leave_to_pytorch(spec().device, error.what());
      return nb::none();
    }
    if (!needs_gradient()) return results;
    return call(composite_.record, tensors_, arguments, results, nb::bool_(is_channels_last()));
  }

 private:
  [[nodiscard]] bool is_channels_last() const {
    const int rank = composite_.named->rank;
    return rank > 0 && spec().shape.size() == rank + 2 &&
           core::looks_channels_last(spec().shape, spec().strides);
  }

  const Composite& composite_;
  nb::tuple tensors_;
  Route route_;
  Inputs inputs_;
  bool is_valid_ = false;
};

nb::object hand_off(std::string_view reason) {
  count_hand_off(reason);
  return nb::none();
}

nb::object hand_off_gradient(const Composite& composite) {
  return hand_off(composite.named->name + ": PyTorch records its gradient");
}

/// What this passes on still reaches the kernels in the dispatcher.
nb::object try_max_pool(const Composite& composite, const nb::tuple& values) {
  const NamedOperator& named = *composite.named;
  const nb::tuple tensors = nb::make_tuple(values[0]);
  const Route route = route_of(tensors);
  for (int at = 1; at <= 4; ++at) {
    if (!holds_ints(values[at], 0, INT32_MAX)) return nb::none();
  }
  if (!PyBool_Check(nb::handle(values[5]).ptr())) return nb::none();
  // Every training step of a small model leaves here, before the input has been viewed.
  if (route == Route::Recorded && !is_worth_a_node(named, tensors)) return nb::none();
  const OrdinaryCall call(composite, tensors, route);
  const nb::tuple arguments =
      nb::make_tuple(values[1], values[2], values[3], values[4], values[5], false);
  if (!call || may_be_cast(named, call.spec(), arguments) ||
      !(is_floating(call.spec().dtype) || pytorch_has_dtype(named, call.spec()))) {
    return nb::none();
  }
  if (call.needs_gradient() &&
      (has_few_maxima(named, call.spec(), arguments) || !call.may_record())) {
    return nb::none();
  }
  return call.run(arguments);
}

nb::object try_global_average(const Composite& composite, const nb::tuple& values) {
  if (!holds_ints(values[1], 1, 1)) return nb::none();
  const nb::tuple tensors = nb::make_tuple(values[0]);
  const OrdinaryCall call(composite, tensors, route_of(tensors));
  const nb::tuple arguments = nb::make_tuple(values[1]);
  if (!call || !is_floating(call.spec().dtype) ||
      may_be_cast(*composite.named, call.spec(), arguments)) {
    return nb::none();
  }
  return call.is_recorded_by_pytorch() ? hand_off_gradient(composite) : call.run(arguments);
}

nb::object try_linear(const Composite& composite, const nb::tuple& tensors, bool is_cast = false) {
  const Route route = route_of(tensors);
  if (route == Route::Dispatched || tensors[1].is_none()) return nb::none();
  // Many slow weights make products of a few microseconds, so the other tensors are not viewed.
  const std::optional<TensorView> weight = view_of_tensor(tensors[1]);
  if (!weight || weight->spec.shape.size() != 2 || !is_floating(weight->spec.dtype))
    return nb::none();
  if (is_slow_weight(weight->spec)) return hand_off(kSlowWeight);

  const OrdinaryCall call(composite, tensors, route);
  if (!call || !is_floating(call.spec().dtype) ||
      !(tensors[2].is_none() || call.spec(2).shape == Dims{call.spec(1).shape[0]})) {
    return nb::none();
  }
  if (is_large_batch(call.spec())) return hand_off(kLargeBatch);
  if (!is_cast && may_be_cast(*composite.named, call.spec(), nb::tuple())) {
    const nb::object cast = python::call(composite.autocast, tensors);
    if (cast.is_none()) return hand_off("linear: autocast keeps a copy of the weight");
    return try_linear(composite, nb::borrow<nb::tuple>(cast), true);
  }
  return call.is_recorded_by_pytorch() ? hand_off_gradient(composite) : call.run(nb::tuple());
}

/// None if the call is PyTorch's.
nb::object try_call(const Composite& composite, const PythonCall& given) {
  const NamedOperator& named = *composite.named;
  if (!(named.is_product() ? is_linear_enabled() : is_enabled())) return nb::none();
  const nb::object bound = bind(composite, given);
  if (bound.is_none()) return nb::none();
  const auto values = nb::borrow<nb::tuple>(bound);
  try {
    if (named.is_product()) return try_linear(composite, values);
    return named.selects() ? try_max_pool(composite, values)
                           : try_global_average(composite, values);
  } catch (const ArgumentError&) {
    return nb::none();
  }
}

/// Python calls a function that has no vectorcall through its type.
PyObject* call_by_type(nb::handle function, const PythonCall& given) {
  const nb::tuple positional = new_tuple(std::ssize(given.positional));
  for (std::size_t at = 0; at < given.positional.size(); ++at) {
    PyTuple_SET_ITEM(positional.ptr(), at, Py_NewRef(given.positional[at]));
  }
  const nb::object keywords = given.keywords ? nb::object(nb::dict()) : nb::object();
  for (std::size_t at = 0; at < given.keyword_count(); ++at) {
    keywords[given.keywords[at]] = nb::handle(given.keyword_value(at));
  }
  return surviving_exit([&] {
    return Py_TYPE(function.ptr())->tp_call(function.ptr(), positional.ptr(), keywords.ptr());
  });
}

PyObject* vectorcall(PyObject* function, PyObject* const* values, std::size_t flagged_count,
                     PyObject* keywords) {
  const Composite composite = *std::ranges::find_if(
      composites(), [&](const Composite& each) { return each.function.is(function); });
  const auto count = static_cast<std::size_t>(PyVectorcall_NARGS(flagged_count));
  const PythonCall given{{values, count}, keywords};
  try {
    nb::object results = try_call(composite, given);
    if (!results.is_none()) return results.release().ptr();
    if (composite.original == nullptr) return call_by_type(function, given);
    return composite.original(function, values, flagged_count, keywords);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

void intercept(nb::handle function, nb::handle rules) {
  if (!PyCFunction_Check(function.ptr())) throw nb::type_error("expected a built-in function");
  vectorcallfunc& slot = reinterpret_cast<PyCFunctionObject*>(function.ptr())->vectorcall;
  if (slot == vectorcall) return;
  const auto kept = [&](const char* field) {
    return nb::getattr(rules, field, nb::none()).release();
  };
  composites().push_back({function.inc_ref(), slot, &operator_named(rules.attr("name")),
                          kept("parameters"), kept("defaults"), kept("may_record"), kept("record"),
                          kept("autocast")});
  slot = vectorcall;
}

}  // namespace

void define_composites(nb::module_& module) {
  module.def("intercept", intercept);
  module.def("use_test_limits", [](bool value) { uses_test_limits = value; });
}

}  // namespace transom::python

// PyTorch as an array library, and the route that a call on its tensors takes.
#include "torch_library.hpp"

#include <algorithm>
#include <vector>

namespace transom::python {
namespace {

bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

/// Borrows from the hooks, which are kept until exit.
struct Torch {
  explicit Torch(nb::handle hooks)
      : tensor_type(hooks.attr("tensor_type").ptr()),
        parameter_type(hooks.attr("parameter_type").ptr()),
        linear(hooks.attr("linear").ptr()),
        is_autocast_enabled(hooks.attr("is_autocast_enabled").ptr()),
        has_function_mode(hooks.attr("has_function_mode").ptr()),
        is_function_mode_watching(hooks.attr("is_function_mode_watching").ptr()),
        mark_written(hooks.attr("mark_written").ptr()) {
    autograd_key = nb::cast<std::uint16_t>(hooks.attr("autograd_key"));
    for (const nb::handle key : hooks.attr("watching_keys")) {
      watching_keys.push_back(nb::cast<std::uint16_t>(key));
    }
  }

  nb::handle tensor_type, parameter_type, linear;
  nb::handle is_autocast_enabled, has_function_mode, is_function_mode_watching;
  nb::handle mark_written;
  std::vector<std::uint16_t> watching_keys;
  std::uint16_t autograd_key = 0;
  nb::handle body = interned("_cdata");
  nb::handle dispatch = interned("__torch_dispatch__");
  nb::handle is_nested = interned("is_nested");
};

const Torch* torch = nullptr;

bool is_plain(nb::handle tensor) {
  return tensor.type().is(torch->tensor_type) || tensor.type().is(torch->parameter_type);
}

/// Borrows the tensor.
at::Tensor native(nb::handle tensor) {
  return {static_cast<c10::TensorImpl*>(PyLong_AsVoidPtr(attribute_of(tensor, torch->body).ptr()))};
}

/// Whether a subclass's `__torch_dispatch__` decides what the tensor's values are.
bool has_own_dispatch(nb::handle tensor) {
  return !is_plain(tensor) && !nb::getattr(tensor.type(), torch->dispatch)
                                   .is(nb::getattr(torch->tensor_type, torch->dispatch));
}

bool is_intercepted() {
  if (std::ranges::any_of(torch->watching_keys, libtorch::is_key_included)) return true;
  if (is_true(call(torch->has_function_mode)) && is_true(call(torch->is_function_mode_watching))) {
    return true;
  }
  return libtorch::is_forward_mode();
}

class TorchLibrary final : public Library {
 public:
  [[nodiscard]] Array view(const Role& role, nb::handle tensor, Access access) const override {
    if (!is_tensor(tensor)) {
      throw nb::type_error(core::concat(role.op, ": ", role.argument,
                                        " must be a PyTorch tensor, as the input is, got ",
                                        nb::inst_name(tensor).c_str())
                               .c_str());
    }
    const auto view = view_of_tensor(tensor, access);
    if (!view) {
      core::refuse(
          role.op, role.argument,
          " must be a plain, real, strided tensor of at most 8 axes on a device of transom's, got ",
          nb::str("{0.dtype} on {0.device}").format(tensor).c_str());
    }

    return {nb::borrow(tensor), *view};
  }

  [[nodiscard]] Array allocate(const TensorSpec& spec) const override {
    libtorch::NewTensor tensor;
    try {
      tensor = libtorch::allocate(spec);
    } catch (const std::exception&) {  // Running out of memory has a type of its own in Python.
      libtorch::set_python_error(std::current_exception());
      throw nb::python_error();
    }
    return {result_of([&] { return libtorch::to_python(*tensor.owner); }), tensor.view};
  }

  void mark_written(const Array& array) const override { call(torch->mark_written, array.owner); }

  [[nodiscard]] Context context(Device device) const override {
    return libtorch::context_on(device);
  }
};

}  // namespace

void bind_torch(nb::handle hooks) {
  libtorch::bind(nb::str(hooks.attr("extension_path")).c_str());
  torch = new Torch(hooks);
  hooks.inc_ref();
}

const Library& torch_library() {
  static const Library& library = *new TorchLibrary;
  return library;
}

bool is_tensor(nb::handle object) {
  return torch != nullptr && PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(
                                                                  torch->tensor_type.ptr()));
}

Route route_of(const nb::tuple& tensors) {
  // Before any attribute of a tensor is read, which a function mode would see.
  if (torch == nullptr || is_intercepted()) return Route::Dispatched;
  const bool records = libtorch::is_grad_enabled();
  Route route = Route::Direct;
  for (const nb::handle tensor : tensors) {
    if (tensor.is_none()) continue;
    if (!is_plain(tensor)) return Route::Dispatched;
    if (!records) continue;
    const at::Tensor body = native(tensor);
    if (!libtorch::requires_grad(body)) continue;
    // These skip autograd, whatever the gradient mode says.
    if (libtorch::is_key_excluded(torch->autograd_key) || libtorch::is_inference(body)) {
      return Route::Dispatched;
    }
    route = Route::Recorded;
  }
  return route;
}

bool is_autocast_enabled() { return is_true(call(torch->is_autocast_enabled)); }

bool has_names(nb::handle tensor) {
  return libtorch::can_name_axes() && libtorch::has_names(native(tensor));
}

libtorch::Footprint footprint_of(nb::handle tensor) {
  return libtorch::footprint_of(native(tensor));
}

std::optional<TensorView> view_of_tensor(nb::handle tensor, Access access) {
  if (has_own_dispatch(tensor)) return std::nullopt;
  const at::Tensor body = native(tensor);
  if (!libtorch::is_stored(body) || is_true(attribute_of(tensor, torch->is_nested))) {
    return std::nullopt;
  }
  return libtorch::view_of(body, access);
}

nb::object pytorchs_linear(const nb::tuple& tensors) { return call_with(torch->linear, tensors); }

}  // namespace transom::python

// PyTorch as an array library, and the route that a call on its tensors takes.
#include "torch_library.hpp"

#include <algorithm>
#include <vector>

#include "libtorch.hpp"

namespace transom::python {
namespace {

bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

/// Borrows from the hooks, which are kept until exit.
struct Torch {
  explicit Torch(nb::handle hooks)
      : tensor_type(hooks.attr("tensor_type").ptr()),
        parameter_type(hooks.attr("parameter_type").ptr()),
        has_storage(hooks.attr("has_storage").ptr()),
        dtypes(hooks.attr("dtypes").ptr()),
        empty_cpu(hooks.attr("empty_cpu").ptr()),
        empty_cuda(hooks.attr("empty_cuda").ptr()),
        empty_on_gpu(hooks.attr("empty_on_gpu").ptr()),
        current_gpu(hooks.attr("current_gpu").ptr()),
        is_autocast_enabled(hooks.attr("is_autocast_enabled").ptr()),
        has_function_mode(hooks.attr("has_function_mode").ptr()),
        is_function_mode_watching(hooks.attr("is_function_mode_watching").ptr()),
        forward_ad(hooks.attr("forward_ad").ptr()),
        mark_written(hooks.attr("mark_written").ptr()) {
    autograd_key = nb::cast<std::uint16_t>(hooks.attr("autograd_key"));
    for (const nb::handle key : hooks.attr("watching_keys")) {
      watching_keys.push_back(nb::cast<std::uint16_t>(key));
    }
  }

  nb::handle tensor_type, parameter_type, has_storage, dtypes;
  nb::handle empty_cpu, empty_cuda, empty_on_gpu, current_gpu;
  nb::handle is_autocast_enabled, has_function_mode, is_function_mode_watching;
  nb::handle forward_ad, mark_written;
  std::vector<std::uint16_t> watching_keys;
  std::uint16_t autograd_key = 0;
  nb::handle is_inference = interned("is_inference");
  nb::handle requires_grad = interned("requires_grad");
  nb::handle body = interned("_cdata");
  nb::handle dispatch = interned("__torch_dispatch__");
  nb::handle is_nested = interned("is_nested");
  nb::handle is_neg = interned("is_neg");
  nb::handle dual_level = interned("_current_level");
};

const Torch* torch = nullptr;

bool is_plain(nb::handle tensor) {
  return tensor.type().is(torch->tensor_type) || tensor.type().is(torch->parameter_type);
}

/// Borrows the tensor.
at::Tensor native(nb::handle tensor) {
  return {static_cast<c10::TensorImpl*>(PyLong_AsVoidPtr(attribute_of(tensor, torch->body).ptr()))};
}

/// Whether the tensor's values are simply those that its strides pick from its storage.
bool is_stored(nb::handle tensor) {
  if (!is_plain(tensor) && !nb::getattr(tensor.type(), torch->dispatch)
                                .is(nb::getattr(torch->tensor_type, torch->dispatch))) {
    return false;
  }
  return is_true(call(torch->has_storage, tensor)) &&
         !is_true(attribute_of(tensor, torch->is_nested)) &&
         !is_true(call_method(tensor, torch->is_neg));
}

bool is_intercepted() {
  if (std::ranges::any_of(torch->watching_keys, libtorch::is_key_included)) return true;
  if (is_true(call(torch->has_function_mode)) && is_true(call(torch->is_function_mode_watching))) {
    return true;
  }
  return PyLong_AsLong(nb::getattr(torch->forward_ad, torch->dual_level).ptr()) >= 0;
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
          " must be a plain, real, strided tensor of at most 8 axes on the CPU or CUDA, got ",
          nb::str(tensor.attr("dtype")).c_str(), " on ", nb::str(tensor.attr("device")).c_str());
    }

    return {nb::borrow(tensor), *view};
  }

  [[nodiscard]] Array allocate(const TensorSpec& spec) const override {
    const nb::tuple shape = to_tuple(spec.shape);
    const nb::tuple strides = to_tuple(spec.strides);
    const nb::handle dtype = PyTuple_GET_ITEM(torch->dtypes.ptr(), static_cast<int>(spec.dtype));
    nb::object tensor;
    if (spec.device.type == DeviceType::Cpu) {
      tensor = call(torch->empty_cpu, shape, strides, dtype);
    } else if (PyLong_AsLong(call(torch->current_gpu).ptr()) == spec.device.index) {
      tensor = call(torch->empty_cuda, shape, strides, dtype);
    } else {
      tensor = call(torch->empty_on_gpu, shape, strides, dtype, nb::int_(spec.device.index));
    }
    void* data = libtorch::data_of(native(tensor));
    return {std::move(tensor), {data, spec}};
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
    if (!records || !is_true(nb::getattr(tensor, torch->requires_grad))) continue;
    // These skip autograd, whatever the gradient mode says.
    if (libtorch::is_key_excluded(torch->autograd_key) ||
        is_true(call_method(tensor, torch->is_inference))) {
      return Route::Dispatched;
    }
    route = Route::Recorded;
  }
  return route;
}

bool is_autocast_enabled() { return is_true(call(torch->is_autocast_enabled)); }

bool has_names(nb::handle tensor) { return libtorch::has_names(native(tensor)); }

std::optional<TensorView> view_of_tensor(nb::handle tensor, Access access) {
  return is_stored(tensor) ? libtorch::view_of(native(tensor), access) : std::nullopt;
}

}  // namespace transom::python

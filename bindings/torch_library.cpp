#include "torch_library.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <stdexcept>
#include <vector>

namespace transom::python {
namespace {

bool is_true(const nb::object& value) { return PyObject_IsTrue(value.ptr()) != 0; }

/// The functions of PyTorch's stable C interface that a call uses. Zero means success.
struct Shim {
  using Body = void (*)(std::int64_t, std::int64_t, void*);

  int (*parallel_for)(std::int64_t, std::int64_t, std::int64_t, Body, void*) = nullptr;
  int (*get_num_threads)(std::uint32_t*) = nullptr;
  bool (*is_grad_enabled)() = nullptr;

  explicit Shim(const char* path) {
    void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = library == nullptr ? nullptr : reinterpret_cast<Function>(dlsym(library, name));
      if (function == nullptr) throw nb::import_error("transom needs PyTorch 2.10 or later");
    };
    find(parallel_for, "torch_parallel_for");
    find(get_num_threads, "torch_get_num_threads");
    find(is_grad_enabled, "aoti_torch_grad_mode_is_enabled");
  }
};

/// Borrows from the hooks, which are kept until exit.
struct Torch {
  explicit Torch(nb::handle hooks)
      : shim(nb::str(hooks.attr("extension_path")).c_str()),
        tensor_type(hooks.attr("tensor_type").ptr()),
        parameter_type(hooks.attr("parameter_type").ptr()),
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
    for (const nb::handle probe : hooks.attr("interceptors")) interceptors.push_back(probe);
    const nb::object capsule = tensor_type.attr("__dlpack_c_exchange_api__");
    // PyTorch 2.10 gives the table's address as an int, and later releases as a capsule.
    exchange = static_cast<const DLPackExchangeAPI*>(
        PyLong_Check(capsule.ptr()) ? PyLong_AsVoidPtr(capsule.ptr())
                                    : PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (exchange == nullptr) throw nb::python_error();
    if (exchange->header.version.major != DLPACK_MAJOR_VERSION) {
      throw nb::import_error("transom does not know this PyTorch's version of DLPack");
    }
  }

  Shim shim;
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle tensor_type, parameter_type, dtypes;
  nb::handle empty_cpu, empty_cuda, empty_on_gpu, current_gpu;
  nb::handle is_autocast_enabled, has_function_mode, is_function_mode_watching;
  nb::handle forward_ad, mark_written;
  std::vector<nb::handle> interceptors;
  nb::handle requires_grad = interned("requires_grad");
  nb::handle is_neg = interned("is_neg");
  nb::handle dual_level = interned("_current_level");
};

const Torch* torch = nullptr;
bool is_forked = false;

bool is_plain(nb::handle tensor) {
  return tensor.type().is(torch->tensor_type) || tensor.type().is(torch->parameter_type);
}

/// The exchange API ignores the bit that negates a tensor lazily.
bool is_negated(nb::handle tensor) { return is_true(call_method(tensor, torch->is_neg)); }

bool is_intercepted() {
  for (const nb::handle probe : torch->interceptors) {
    if (is_true(call(probe))) return true;
  }
  if (is_true(call(torch->has_function_mode)) && is_true(call(torch->is_function_mode_watching))) {
    return true;
  }
  return PyLong_AsLong(nb::getattr(torch->forward_ad, torch->dual_level).ptr()) >= 0;
}

void run_on_torch_threads(std::int64_t begin, std::int64_t end, std::int64_t grain, Shim::Body body,
                          void* state) {
  if (torch->shim.parallel_for(begin, end, grain, body, state) != 0) {
    throw std::runtime_error("transom: a kernel failed on one of PyTorch's threads");
  }
}

class TorchLibrary final : public Library {
 public:
  [[nodiscard]] Array view(const Role& role, nb::handle tensor, Access /*access*/) const override {
    if (!is_tensor(tensor)) {
      throw nb::type_error(core::concat(role.op, ": ", role.argument,
                                        " must be a PyTorch tensor, as the input is, got ",
                                        nb::inst_name(tensor).c_str())
                               .c_str());
    }
    const auto view = view_of_tensor(tensor);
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
    DLTensor memory{};
    if (torch->exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &memory) != 0) {
      throw nb::python_error();
    }
    return {std::move(tensor), {static_cast<char*>(memory.data) + memory.byte_offset, spec}};
  }

  void mark_written(const Array& array) const override { call(torch->mark_written, array.owner); }

  [[nodiscard]] Context context(Device device) const override {
    Context context;
    if (device.type == DeviceType::Cuda) {
      if (torch->exchange->current_work_stream(kDLCUDA, device.index, &context.stream) != 0) {
        throw nb::python_error();
      }
      return context;
    }
    std::uint32_t threads = 1;
    torch->shim.get_num_threads(&threads);
    // PyTorch's OpenMP threads do not survive a fork, and waiting for them would hang.
    if (is_forked && threads > 1) return context;
    context.parallel_for = run_on_torch_threads;
    context.threads = static_cast<int>(threads);
    return context;
  }
};

}  // namespace

void bind_torch(nb::handle hooks) {
  torch = new Torch(hooks);
  hooks.inc_ref();
}

void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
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
  if (torch == nullptr) return Route::Dispatched;
  const bool records = torch->shim.is_grad_enabled();
  Route route = Route::Direct;
  for (const nb::handle tensor : tensors) {
    if (tensor.is_none()) continue;
    if (!is_plain(tensor)) return Route::Dispatched;
    if (records && is_true(nb::getattr(tensor, torch->requires_grad))) route = Route::Recorded;
  }
  return is_intercepted() ? Route::Dispatched : route;
}

bool is_autocast_enabled() { return is_true(call(torch->is_autocast_enabled)); }

std::optional<TensorView> view_of_tensor(nb::handle tensor) {
  DLTensor memory{};
  if (torch->exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &memory) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  auto view = view_of(memory);
  // The zero tensors of autograd have elements but no memory.
  const bool is_missing = view && memory.data == nullptr && element_count(view->spec.shape) > 0;
  if (is_missing || is_negated(tensor)) view.reset();
  return view;
}

}  // namespace transom::python

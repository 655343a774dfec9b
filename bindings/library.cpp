// NumPy, CuPy and JAX as array libraries, through their adaptors in Python, and bare layouts.
#include "library.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/string_view.h>

#include <map>

#include "cuda/driver.hpp"
#include "module.hpp"
#include "torch_library.hpp"

namespace transom::python {
namespace {

nb::object ordinal_of(Device device) {
  return device.type == DeviceType::Cpu ? nb::none() : nb::object(nb::int_(device.index));
}

/// A library that is described by an adaptor in transom/_arrays.py.
class AdaptedLibrary final : public Library {
 public:
  explicit AdaptedLibrary(nb::handle adaptor) : adaptor_(adaptor) {}

  [[nodiscard]] Array view(const Role& role, nb::handle array, Access access) const override {
    return unpack(role, ask("view", role.op, role.argument, array, access == Access::Write));
  }

  [[nodiscard]] Array allocate(const TensorSpec& spec) const override {
    return unpack({"transom", "a result"},
                  ask("allocate", name_of(spec.dtype), ordinal_of(spec.device),
                      to_tuple(spec.shape), to_tuple(spec.strides)));
  }

  [[nodiscard]] Context context(Device device) const override {
    if (device.type == DeviceType::Cpu) return {};
    return {.stream = address_in(ask("stream", device.index))};
  }

  [[nodiscard]] nb::object indices_for_caller(std::string_view op, const Array& input,
                                              const Array& indices) const override {
    return ask("indices_for_caller", op, input.owner, indices.owner);
  }

  void finish(Device device) const override {
    if (device.type != DeviceType::Cpu) ask("finish", device.index);
  }

 private:
  template <class... Values>
  nb::object ask(const char* method, const Values&... values) const {
    return call_method(adaptor_, nb::str(method), nb::cast(values)...);
  }

  static void* address_in(const nb::object& integer) { return PyLong_AsVoidPtr(integer.ptr()); }

  /// From an `_arrays.View`.
  static Array unpack(const Role& role, const nb::object& view) {
    const auto field = [&](int at) { return Argument(role.op, role.argument, view[at]); };
    const auto dtype = dtype_named(field(2).text());
    if (!dtype) field(2).refuse("must have a bool, integer or real floating dtype");
    Device device;
    if (!field(3).is_none()) device = {DeviceType::Cuda, static_cast<int>(field(3).integer())};
    return {view[0],
            {address_in(view[1]), {*dtype, device, field(4).integers(), field(5).integers()}}};
  }

  nb::handle adaptor_;
};

/// The library of ArrayLayouts, which can be planned for but not run.
class LayoutLibrary final : public Library {
 public:
  [[nodiscard]] Array view(const Role& /*role*/, nb::handle layout,
                           Access /*access*/) const override {
    return {nb::borrow(layout), {nullptr, nb::cast<const ArrayLayout&>(layout).spec}};
  }

  [[nodiscard]] Array allocate(const TensorSpec& /*spec*/) const override {
    throw nb::type_error("transom: a layout has no values to run on");
  }

  [[nodiscard]] Context context(Device /*device*/) const override { return {}; }
};

nb::tuple describe_dlpack(nb::handle capsule) {
  const auto* managed =
      static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  const DLTensor& tensor = managed->dl_tensor;
  const Dims shape(tensor.shape, tensor.shape + tensor.ndim);
  const Dims strides = tensor.strides == nullptr
                           ? contiguous(DType::UInt8, shape).strides
                           : Dims(tensor.strides, tensor.strides + tensor.ndim);
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
                        to_tuple(strides));
}

void wait_for_default_stream(int gpu) {
  const ReleasedGil released;
  cuda::Gpu::at(gpu).synchronize(nullptr);
}

}  // namespace

const Library& library_of(const Role& role, nb::handle array) {
  if (is_tensor(array)) return torch_library();
  if (nb::isinstance<ArrayLayout>(array)) {
    static const Library& layouts = *new LayoutLibrary;
    return layouts;
  }
  static nb::handle
      adaptor_of;  // Set under the GIL: an initialiser's own lock could deadlock with it.
  if (!adaptor_of) {
    adaptor_of = nb::getattr(nb::module_::import_("transom._arrays"), "adaptor_of").release();
  }
  const nb::object adaptor = call(adaptor_of, nb::cast(role.op), nb::cast(role.argument), array);
  if (adaptor.is_none()) return torch_library();
  // Never destroyed, since a thread may be inside a call when the process exits.
  static auto& libraries = *new std::map<PyObject*, AdaptedLibrary>;
  const auto [entry, is_new] = libraries.try_emplace(adaptor.ptr(), adaptor);
  if (is_new) adaptor.inc_ref();
  return entry->second;
}

OwningContext<Array> context_in(const Library& library, Device device, std::size_t bytes) {
  return {library.context(device), device, bytes,
          [&](const TensorSpec& spec) { return library.allocate(spec); }};
}

void define_library(nb::module_& module) {
  nb::class_<ArrayLayout>(module, "ArrayLayout")
      .def_prop_ro("shape", [](const ArrayLayout& self) { return to_tuple(self.spec.shape); })
      .def("__deepcopy__", [](const ArrayLayout& self, nb::handle /*memo*/) { return self; });
  module.def("describe_dlpack", describe_dlpack);
  module.def("wait_for_default_stream", wait_for_default_stream);
}

}  // namespace transom::python

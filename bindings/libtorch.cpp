// Looks up PyTorch's native functions, and reads and makes tensors with them.
#include "libtorch.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <memory>
#include <typeinfo>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <string>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/layout.hpp"
#include "switch.hpp"

namespace c10 {
enum class ScalarType : std::int8_t {};

struct Device {
  std::int8_t type;
  std::int8_t index;
};
}  // namespace c10

namespace transom::python::libtorch {
namespace {

constexpr int kDTypes = static_cast<int>(DType::Float64) + 1;
/// The release whose encoding of boxed values this file follows.
constexpr std::uint64_t kRelease2_10 = 0x020a000000000000;

void* library = nullptr;
bool is_forked = false;

template <class Function>
Function* require(Function* function, std::string_view name) {
  if (function != nullptr) return function;
  throw std::runtime_error(core::concat("transom needs PyTorch 2.10 or later, and does not find ",
                                        name, " in this one"));
}

template <class Function>
Function* find_symbol(const std::string& name) {
  return reinterpret_cast<Function*>(dlsym(library, name.c_str()));
}

template <class Function>
Function* require_symbol(const std::string& name) {
  return require(find_symbol<Function>(name), name);
}

/// A function of PyTorch's stable C interface, which reports failure by a status.
template <class... Parameters>
class Stable {
 public:
  explicit Stable(const char* name)
      : name_(name), function_(require_symbol<int(Parameters...)>(name)) {}

  void operator()(Parameters... arguments) const {
    if (function_(arguments...) != 0) {
      throw std::runtime_error(core::concat("transom: PyTorch's ", name_, " failed"));
    }
  }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

/// One whose last parameter is its result.
template <class Result, class... Parameters>
class Query {
 public:
  explicit Query(const char* name) : function_(name) {}

  Result operator()(Parameters... arguments) const {
    Result result{};
    function_(arguments..., &result);
    return result;
  }

 private:
  Stable<Parameters..., Result*> function_;
};

template <class Result>
using TensorQuery = Query<Result, const at::Tensor*>;

std::int32_t constant(const std::string& name) { return require_symbol<std::int32_t()>(name)(); }

std::array<std::int32_t, kDTypes> dtype_codes() {
  std::array<std::int32_t, kDTypes> codes{};
  for (int at = 0; at < kDTypes; ++at) {
    codes[at] = constant(core::concat("aoti_torch_dtype_", static_cast<DType>(at)));
  }
  return codes;
}

using KeyTest = bool(std::uint16_t);

KeyTest* key_test(std::string_view state) {
  const std::string name = core::concat("tls_is_dispatch_key_", state);
  return require_symbol<KeyTest>(
      core::concat("_ZN3c104impl", name.size(), name, "ENS_11DispatchKeyE"));
}

/// A constant method of c10::TensorImpl, which takes its object as a first parameter.
using BodyTest = bool(const c10::TensorImpl*);

BodyTest* body_test(std::string_view name) {
  return require_symbol<BodyTest>(core::concat("_ZNK3c1010TensorImpl", name.size(), name, "Ev"));
}

using TensorTest = bool(const at::Tensor&);

TensorTest* tensor_test(std::string_view name) {
  return require(find_function<bool, const at::Tensor&>("native", name), name);
}

using Body = void (*)(std::int64_t, std::int64_t, void*);

struct Api {
  std::array<std::int32_t, kDTypes> dtypes = dtype_codes();
  std::int32_t cpu = constant("aoti_torch_device_type_cpu");
  std::int32_t cuda = constant("aoti_torch_device_type_cuda");

  TensorQuery<bool> is_defined{"aoti_torch_is_defined"};
  TensorQuery<std::int32_t> dtype{"aoti_torch_get_dtype"};
  TensorQuery<std::int32_t> device_type{"aoti_torch_get_device_type"};
  TensorQuery<std::int32_t> device_index{"aoti_torch_get_device_index"};
  TensorQuery<std::int64_t> rank{"aoti_torch_get_dim"};
  TensorQuery<std::int64_t> elements{"aoti_torch_get_numel"};
  TensorQuery<const std::int64_t*> sizes{"aoti_torch_get_sizes"};
  TensorQuery<const std::int64_t*> strides{"aoti_torch_get_strides"};
  TensorQuery<std::int64_t> storage_offset{"aoti_torch_get_storage_offset"};
  TensorQuery<std::int64_t> storage_bytes{"aoti_torch_get_storage_size"};
  TensorQuery<void*> data_to_read{"torch_get_const_data_ptr"};
  TensorQuery<void*> data_to_write{"torch_get_mutable_data_ptr"};
  Query<at::Tensor*, std::int64_t, const std::int64_t*, const std::int64_t*, std::int32_t,
        std::int32_t, std::int32_t>
      empty_anywhere{"aoti_torch_empty_strided"};
  std::int32_t mps = constant("aoti_torch_device_type_mps");
  Query<at::Tensor*> new_undefined{"aoti_torch_new_uninitialized_tensor"};
  Stable<at::Tensor*> delete_tensor{"aoti_torch_delete_tensor_object"};
  std::size_t (*element_size)(std::int32_t) =
      require_symbol<std::size_t(std::int32_t)>("aoti_torch_dtype_element_size");

  // Asking Python for these would be a tenth of a tiny call's time.
  BodyTest* has_storage = body_test("has_storage");
  BodyTest* requires_grad = body_test("requires_grad");
  TensorTest* is_neg = tensor_test("is_neg");
  TensorTest* is_inference = tensor_test("is_inference");
  PyObject* (*to_python)(const at::Tensor&) =
      require_symbol<PyObject*(const at::Tensor&)>("_Z16THPVariable_WrapRKN2at10TensorBaseE");
  void (*set_python_error)(const std::exception_ptr&) =
      require_symbol<void(const std::exception_ptr&)>(core::concat(
          "_ZN5torch29translate_exception_to_pythonERK", typeid(std::exception_ptr).name()));

  Stable<std::int64_t, std::int64_t, std::int64_t, Body, void*> parallel_for{"torch_parallel_for"};
  Query<std::uint32_t> threads{"torch_get_num_threads"};
  bool (*is_grad_enabled)() = require_symbol<bool()>("aoti_torch_grad_mode_is_enabled");
  bool (*is_profiling)() = require_symbol<bool()>("_ZN2at12hasCallbacksEv");
  Query<void*, const char*, void*, const void*, std::uint64_t> start_range{
      "aoti_record_function_start"};
  int (*end_range)(void*) = require_symbol<int(void*)>("aoti_record_function_end");
  using FindLevel = std::shared_ptr<void>(std::uint64_t);
  FindLevel* find_dual_level = require_symbol<FindLevel>(core::concat(
      "_ZN5torch8autograd14ForwardADLevel14try_get_by_idxE", typeid(std::uint64_t).name()));

  KeyTest* is_key_included = key_test("included");
  KeyTest* is_key_excluded = key_test("excluded");

  Query<void*, const char*, const char*, const char*, std::uint32_t> new_library{
      "aoti_torch_library_init_impl"};
  Stable<void*, const char*, BoxedKernel, std::uint64_t> add_kernel{"torch_library_impl"};
  Query<std::size_t, void*> list_size{"torch_list_size"};
  Query<Boxed, void*, std::size_t> list_item{"torch_list_get_item"};
  Stable<void*> delete_list{"torch_delete_list"};

  // The stable allocator would turn running out of memory into a status and a line in the log.
  at::Tensor (*empty_cpu)(IntList, IntList, c10::ScalarType, bool) = require(
      find_function<at::Tensor, IntList, IntList, c10::ScalarType, bool>("detail",
                                                                         "empty_strided_cpu"),
      "empty_strided_cpu");

  // Null in the releases that lack them.
  int (*delete_boxed)(Boxed*) = find_symbol<int(Boxed*)>("torch_delete_stable_ivalue");
  bool (*has_names)(const c10::TensorImpl*) =
      find_function<bool, const c10::TensorImpl*>("impl", "has_names");
};

/// What only a build for CUDA has.
struct CudaApi {
  using OptionalDevice = std::optional<c10::Device>;

  Query<void*, std::int32_t> stream{"aoti_torch_get_current_cuda_stream"};
  at::Tensor (*empty)(IntList, IntList, c10::ScalarType, OptionalDevice) =
      require(find_function<at::Tensor, IntList, IntList, c10::ScalarType, OptionalDevice>(
                  "detail", "empty_strided_cuda"),
              "empty_strided_cuda");
};

const Api* api = nullptr;

const CudaApi& cuda_api() {
  static const CudaApi instance;
  return instance;
}

std::string_view metal_stand_in;

std::int32_t metal_code() {
  return metal_stand_in.empty() ? api->mps : metal_stand_in == "cpu" ? api->cpu : api->cuda;
}

std::optional<Device> device_of(const at::Tensor& tensor) {
  const std::int32_t type = api->device_type(&tensor);
  if (type == metal_code() && !metal_device().empty()) return Device{DeviceType::Metal};
  if (type == api->cpu) return Device{};
  if (type == api->cuda) return Device{DeviceType::Cuda, api->device_index(&tensor)};
  return std::nullopt;
}

IntList list_of(const Dims& values) {
  return {values.begin(), static_cast<std::size_t>(values.size())};
}

void run_on_threads(std::int64_t begin, std::int64_t end, std::int64_t grain, Body body,
                    void* state) {
  api->parallel_for(begin, end, grain, body, state);
}

void check_storage(const at::Tensor& tensor, const TensorSpec& spec, std::int64_t offset_bytes) {
  const std::int64_t bytes = api->storage_bytes(&tensor);
  const std::int64_t needed = offset_bytes + core::extent_of(spec).high;
  if (needed > bytes) {
    core::refuse("transom", "a tensor of shape ", spec.shape, " needs ", needed,
                 " bytes of storage, but only ", bytes, " are allocated");
  }
}

}  // namespace

void bind(const char* path) {
  library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  api = new Api;
}

void* find_function(std::string_view scope, std::string_view name, const std::type_info& type) {
  // A symbol refers back to the names before it by number, so `at::Scope` keeps the place of
  // `at::scope`. The compiler has then spelled the parameters.
  constexpr std::string_view kBeforeParameters = "FvN2at5ScopeE";
  std::string_view parameters = type.name();
  parameters.remove_prefix(kBeforeParameters.size());
  parameters.remove_suffix(1);
  return find_symbol<void>(
      core::concat("_ZN2at", scope.size(), scope, name.size(), name, 'E', parameters));
}

// NOLINTNEXTLINE(bugprone-exception-escape): deleting does not fail.
void TensorDeleter::operator()(at::Tensor* tensor) const { api->delete_tensor(tensor); }

OwnedTensor adopt(const at::Tensor& tensor) {
  OwnedTensor owner(api->new_undefined());  // It counts no reference that this could overwrite.
  owner->body = tensor.body;
  return owner;
}

bool can_name_axes() { return api->has_names != nullptr; }

bool has_names(const at::Tensor& tensor) { return can_name_axes() && api->has_names(tensor.body); }

bool is_stored(const at::Tensor& tensor) {
  return api->has_storage(tensor.body) && !api->is_neg(tensor);
}

bool requires_grad(const at::Tensor& tensor) { return api->requires_grad(tensor.body); }

bool is_inference(const at::Tensor& tensor) { return api->is_inference(tensor); }

Footprint footprint_of(const at::Tensor& tensor) {
  const auto element = static_cast<std::int64_t>(api->element_size(api->dtype(&tensor)));
  const std::int64_t elements = api->elements(&tensor);
  return {elements, core::saturating_product(elements, element),
          api->device_type(&tensor) == api->cuda};
}

std::optional<TensorSpec> spec_of(const at::Tensor& tensor) {
  if (!api->is_defined(&tensor)) return std::nullopt;
  const auto* dtype = std::ranges::find(api->dtypes, api->dtype(&tensor));
  const std::optional<Device> device = device_of(tensor);
  const std::int64_t rank = api->rank(&tensor);
  if (dtype == api->dtypes.end() || !device || rank > Dims::kCapacity) return std::nullopt;
  const std::int64_t* sizes = api->sizes(&tensor);
  const std::int64_t* strides = api->strides(&tensor);
  return TensorSpec{static_cast<DType>(dtype - api->dtypes.begin()), *device,
                    Dims(sizes, sizes + rank), Dims(strides, strides + rank)};
}

std::optional<TensorView> view_of(const at::Tensor& tensor, Access access) {
  const std::optional<TensorSpec> spec = spec_of(tensor);
  if (!spec) return std::nullopt;
  TensorView view{nullptr, *spec};
  if (element_count(view.spec.shape) == 0) return view;
  const std::int64_t offset_bytes = api->storage_offset(&tensor) * size_of(view.spec.dtype);
  check_storage(tensor, view.spec, offset_bytes);
  view.data = access == Access::Read ? api->data_to_read(&tensor) : api->data_to_write(&tensor);
  // The zero tensors of autograd have elements but no memory.
  const bool has_memory =
      view.data != nullptr && reinterpret_cast<std::intptr_t>(view.data) != offset_bytes;
  if (view.spec.device.type == DeviceType::Metal) view.data = tensor.body;
  return has_memory ? std::optional(view) : std::nullopt;
}

std::string_view metal_device() {
  if (!metal_stand_in.empty()) return metal_stand_in;
  return is_set("TRANSOM_METAL") ? "mps" : "";
}

void stand_in_for_metal(std::string_view device) {
  metal_stand_in = device.empty() ? "" : device == "cpu" ? "cpu" : "cuda";
}

Place place_of(const at::Tensor& tensor) {
  const std::uintptr_t offset =
      api->storage_offset(&tensor) * api->element_size(api->dtype(&tensor));
  return {static_cast<const char*>(api->data_to_read(&tensor)) - offset, offset};
}

NewTensor allocate(const TensorSpec& spec) {
  const IntList shape = list_of(spec.shape);
  const IntList strides = list_of(spec.strides);
  const std::int32_t code = api->dtypes[static_cast<int>(spec.dtype)];
  if (spec.device.type == DeviceType::Metal) {
    OwnedTensor tensor(
        api->empty_anywhere(spec.shape.size(), shape.data, strides.data, code, metal_code(), 0));
    void* handle = element_count(spec.shape) > 0 ? tensor->body : nullptr;
    return {std::move(tensor), {handle, spec}};
  }
  const auto dtype = static_cast<c10::ScalarType>(code);
  const c10::Device gpu{static_cast<std::int8_t>(api->cuda),
                        static_cast<std::int8_t>(spec.device.index)};
  OwnedTensor tensor =
      adopt(spec.device.type == DeviceType::Cpu ? api->empty_cpu(shape, strides, dtype, false)
                                                : cuda_api().empty(shape, strides, dtype, gpu));
  void* data = api->data_to_write(tensor.get());
  return {std::move(tensor), {data, spec}};
}

PyObject* to_python(const at::Tensor& tensor) { return api->to_python(tensor); }

void set_python_error(const std::exception_ptr& exception) { api->set_python_error(exception); }

Context context_on(Device device) {
  if (device.type == DeviceType::Cuda) return {.stream = cuda_api().stream(device.index)};
  if (device.type == DeviceType::Metal) return {};
  const auto threads = static_cast<int>(api->threads());
  // PyTorch's OpenMP threads do not survive a fork, and waiting for them would hang.
  if (is_forked && threads > 1) return {};
  return {.parallel_for = run_on_threads, .threads = threads};
}

void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

ProfilerRange::ProfilerRange(std::string_view op, bool is_backward) {
  if (api == nullptr || !api->is_profiling()) return;
  const std::string name = core::concat("transom::", op, is_backward ? "_backward" : "");
  record_ = api->start_range(name.c_str(), nullptr, nullptr, 0);
}

ProfilerRange::~ProfilerRange() {
  if (record_ != nullptr) api->end_range(record_);
}

bool is_grad_enabled() { return api->is_grad_enabled(); }

bool is_forward_mode() { return api->find_dual_level(0) != nullptr; }

bool is_key_included(std::uint16_t key) { return api->is_key_included(key); }

bool is_key_excluded(std::uint16_t key) { return api->is_key_excluded(key); }

void register_kernel(const char* aten_name, const char* dispatch_key, BoxedKernel kernel) {
  // Never deleted, which would take the kernel out while another thread may be running it.
  void* registrations = api->new_library("aten", dispatch_key, "transom", 0);
  api->add_kernel(registrations, aten_name, kernel, kRelease2_10);
}

std::vector<std::int64_t> unbox_list(Boxed list) {
  auto* const handle = std::bit_cast<void*>(list);
  std::vector<std::int64_t> values(api->list_size(handle));
  for (std::size_t at = 0; at < values.size(); ++at) {
    values[at] = std::bit_cast<std::int64_t>(api->list_item(handle, at));
  }
  api->delete_list(handle);
  return values;
}

std::optional<Boxed> unbox_optional(Boxed optional) {
  auto* const box = std::bit_cast<Boxed*>(optional);
  if (box == nullptr) return std::nullopt;
  const Boxed value = *box;
  if (api->delete_boxed != nullptr) {
    api->delete_boxed(box);
  } else {
    delete box;
  }
  return value;
}

}  // namespace transom::python::libtorch

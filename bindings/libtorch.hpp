// PyTorch's native interface, found by name at run time. Nothing here is linked to PyTorch, so one
// build serves every release, and almost nothing needs the GIL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "library.hpp"
#include "transom/runtime.hpp"
#include "transom/tensor.hpp"

// As much of PyTorch's own types as it takes to name and call its functions.
// NOLINTBEGIN(*-use-equals-default, performance-trivially-destructible)
namespace c10 {
struct TensorImpl;

template <class T>
struct ArrayRef {
  const T* data;
  std::size_t size;
};
}  // namespace c10

namespace at {
struct Scope {};

struct Tensor {
  c10::TensorImpl* body;
  ~Tensor() {}  // As with PyTorch's, this makes functions return it in memory.
};
}  // namespace at
// NOLINTEND(*-use-equals-default, performance-trivially-destructible)

namespace transom::python::libtorch {

using IntList = c10::ArrayRef<std::int64_t>;

/// `library` is the path of one that depends on all of PyTorch's. It must be loaded already.
void bind(const char* library);

void* find_function(std::string_view scope, std::string_view name, const std::type_info& type);

/// PyTorch's C++ function `at::scope::name`. Its parameters are part of its symbol, so this is null
/// for a release in which they differ.
template <class Result, class... Parameters>
auto find_function(std::string_view scope, std::string_view name) {
  return reinterpret_cast<Result (*)(Parameters...)>(
      find_function(scope, name, typeid(void(at::Scope, Parameters...))));
}

struct TensorDeleter {
  void operator()(at::Tensor* tensor) const;
};
using OwnedTensor = std::unique_ptr<at::Tensor, TensorDeleter>;

/// Takes over the reference that a function of PyTorch's returned.
OwnedTensor adopt(const at::Tensor& tensor);

/// Early releases can name a tensor's axes.
bool can_name_axes();
bool has_names(const at::Tensor& tensor);

/// Whether the tensor has a storage, and no negation is pending on what that holds.
bool is_stored(const at::Tensor& tensor);

bool requires_grad(const at::Tensor& tensor);
bool is_inference(const at::Tensor& tensor);

struct Footprint {
  std::int64_t elements;
  std::int64_t bytes;  // Of the elements, whatever the layout.
  bool is_on_cuda;
};

Footprint footprint_of(const at::Tensor& tensor);

/// Empty if transom lacks the dtype, device or rank.
std::optional<TensorSpec> spec_of(const at::Tensor& tensor);

/// For a tensor with a storage. Also empty if that has no memory.
/// Only writing ends the sharing of a copy-on-write tensor.
/// Throws ArgumentError if the tensor reaches past its storage, as it can after a resize of that.
std::optional<TensorView> view_of(const at::Tensor& tensor, Access access);

/// PyTorch's name for the device whose tensors are viewed as Metal's, or empty if there is none.
std::string_view metal_device();
/// For tests, makes that "cpu" or "cuda". An empty name restores the default.
void stand_in_for_metal(std::string_view device);

/// The tensor behind the `data` of a view on Metal. It borrows.
inline at::Tensor tensor_of(const void* handle) {
  return {static_cast<c10::TensorImpl*>(const_cast<void*>(handle))};
}

struct Place {
  const void* storage;    // It only tells one storage from another.
  std::uintptr_t offset;  // In bytes.
};

Place place_of(const at::Tensor& tensor);

struct NewTensor {
  OwnedTensor owner;
  TensorView view;
};

/// Throws PyTorch's own error if memory runs out.
NewTensor allocate(const TensorSpec& spec);

/// These two need the GIL. The first gives a new reference, or null with an error.
PyObject* to_python(const at::Tensor& tensor);
/// Sets the error that PyTorch's own functions raise for this exception.
void set_python_error(const std::exception_ptr& exception);

/// PyTorch's current stream, or its threads.
Context context_on(Device device);

/// From import on, since PyTorch may start its threads before transom sees a tensor.
void watch_forks();

/// While it lives, PyTorch's profiler shows "transom::" and the operator's name, if it is on.
class ProfilerRange {
 public:
  ProfilerRange(std::string_view op, bool is_backward);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();

 private:
  void* record_ = nullptr;
};

bool is_grad_enabled();

/// A compiled graph opens its dual level in C++, where Python's own record does not see it.
bool is_forward_mode();

/// Whether this thread sends every call through a key of the dispatcher.
bool is_key_included(std::uint16_t key);
/// Whether it skips one.
bool is_key_excluded(std::uint16_t key);

/// An argument or a result of a kernel in the dispatcher, which owns what the value points to.
using Boxed = std::uint64_t;
using BoxedKernel = void (*)(Boxed* stack, std::uint64_t arguments, std::uint64_t results);

/// Puts `kernel` in the place of PyTorch's own, for good.
void register_kernel(const char* aten_name, const char* dispatch_key, BoxedKernel kernel);

/// These free the value that they read.
std::vector<std::int64_t> unbox_list(Boxed list);
std::optional<Boxed> unbox_optional(Boxed optional);

}  // namespace transom::python::libtorch

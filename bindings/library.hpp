// What a call needs from an array library: views of its arrays, new arrays, and a place to run.
#pragma once

#include <string_view>

#include "argument.hpp"
#include "transom/runtime.hpp"
#include "transom/tensor.hpp"

namespace transom::python {

struct Array {
  nb::object owner;  // Null if the call has no such array.
  TensorView view;

  explicit operator bool() const { return owner.is_valid(); }
};

/// Which argument of which operator an array is, for error messages.
struct Role {
  std::string_view op;
  std::string_view argument;
};

enum class Access { Read, Write };

/// The methods need the GIL. Libraries live until exit.
class Library {
 public:
  virtual ~Library() = default;

  /// Refuses an array of another library, and one that transom cannot address.
  [[nodiscard]] virtual Array view(const Role& role, nb::handle array, Access access) const = 0;
  [[nodiscard]] virtual Array allocate(const TensorSpec& spec) const = 0;
  [[nodiscard]] virtual Context context(Device device) const = 0;
  /// Called after a run that wrote to a caller's array.
  virtual void mark_written(const Array& /*array*/) const {}
  /// What the caller gets for the int64 or offset `indices` that a run on `input` has written.
  [[nodiscard]] virtual nb::object indices_for_caller(std::string_view /*op*/,
                                                      const Array& /*input*/,
                                                      const Array& indices) const {
    return indices.owner;
  }
  /// Called after each run.
  virtual void finish(Device /*device*/) const {}
};

/// Stands in for an array that has gone, in the making of a plan.
struct ArrayLayout {
  TensorSpec spec;
};

const Library& library_of(const Role& role, nb::handle array);

/// A run's context, with the workspace that it points to. It must outlive the run's launch.
template <class Memory>
struct OwningContext {
  template <class Allocate>
  OwningContext(Context place, Device device, std::size_t bytes, const Allocate& allocate)
      : context(place) {
    if (bytes == 0) return;
    workspace = allocate(contiguous(DType::UInt8, {static_cast<std::int64_t>(bytes)}, device));
    context.workspace = workspace.view.data;
    context.workspace_bytes = bytes;
  }

  Context context;
  Memory workspace;
};

OwningContext<Array> context_in(const Library& library, Device device, std::size_t bytes);

}  // namespace transom::python

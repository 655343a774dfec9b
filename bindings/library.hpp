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

const Library& library_of(const Role& role, nb::handle array);

/// Allocates a run's scratch memory, if it needs any. The result must outlive the run's launch.
nb::object attach_workspace(const Library& library, Device device, std::size_t bytes,
                            Context& context);

}  // namespace transom::python

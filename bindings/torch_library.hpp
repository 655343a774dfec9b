// PyTorch tensors, reached through DLPack's C exchange API and PyTorch's stable C symbols. Nothing
// here is linked to PyTorch, so one build serves every release.
#pragma once

#include "library.hpp"

namespace transom::python {

/// Takes a `transom._torch.bridge.Hooks`. Until then nothing is a tensor.
void bind_torch(nb::handle hooks);

/// From import on, since PyTorch may start its threads before transom sees a tensor.
void watch_forks();

const Library& torch_library();

/// Subclasses count.
bool is_tensor(nb::handle object);

/// How a call on some tensors has to reach its kernel.
enum class Route {
  Direct,
  Recorded,   // A gradient is needed.
  Dispatched  // A subclass, mode, transform or tracer has to see the call.
};

/// `tensors` may hold None.
Route route_of(const nb::tuple& tensors);

bool is_autocast_enabled();

/// Empty if the tensor has no memory that transom can address.
std::optional<TensorView> view_of_tensor(nb::handle tensor);

}  // namespace transom::python

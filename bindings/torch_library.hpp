// PyTorch's tensors as Python objects, and the state that decides how a call on them must go.
#pragma once

#include "library.hpp"

namespace transom::python {

/// Takes a `transom._torch.bridge.Hooks`. Until then nothing is a tensor.
void bind_torch(nb::handle hooks);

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

bool has_names(nb::handle tensor);

/// Empty if the tensor has no memory that transom can address.
std::optional<TensorView> view_of_tensor(nb::handle tensor, Access access = Access::Read);

}  // namespace transom::python

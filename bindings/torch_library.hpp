// PyTorch's tensors as Python objects, and the state that decides how a call on them must go.
#pragma once

#include "library.hpp"
#include "libtorch.hpp"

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

/// It costs far less than a view.
libtorch::Footprint footprint_of(nb::handle tensor);

/// Empty if the tensor has no memory that transom can address.
std::optional<TensorView> view_of_tensor(nb::handle tensor, Access access = Access::Read);

/// Calls `torch.nn.functional.linear`.
nb::object pytorchs_linear(const nb::tuple& tensors);

}  // namespace transom::python

// Runs plans on `mps` tensors, through the launcher in transom/_torch/metal.py.
//
// Such a tensor has no address. The `data` of its view is a handle, which only this file reads.
#pragma once

#include <vector>

#include "transom/plan.hpp"

namespace transom::python {

/// Gives the tensors of one call addresses that overlap exactly where their memory does.
class MetalAddresses {
 public:
  [[nodiscard]] void* of(const void* handle);

 private:
  std::vector<const void*> storages_;
};

/// As `Plan::run`, given handles. It brings its own workspace, and takes the GIL.
void run_on_metal(const Plan& plan, const Buffers& handles);

}  // namespace transom::python

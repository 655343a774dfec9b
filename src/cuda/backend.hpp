// The entry to the CUDA back end, for src/backends.cpp.
#pragma once

#include "core/backend.hpp"

namespace transom::cuda {

const core::Backend& backend();

}  // namespace transom::cuda

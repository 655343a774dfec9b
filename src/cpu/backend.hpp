// The CPU back end, as the core sees it.
#pragma once

#include "core/backend.hpp"

namespace transom::cpu {

const core::Backend& backend();

}  // namespace transom::cpu

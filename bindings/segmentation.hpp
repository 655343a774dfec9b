// What the rest of the extension needs of the fused operators.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace transom::python {

std::vector<std::pair<std::string, std::int64_t>> segmentation_call_counts();

}  // namespace transom::python

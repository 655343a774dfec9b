// The fused operators' counts of calls, for transom.report().
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace transom::python {

std::vector<std::pair<std::string, std::int64_t>> segmentation_call_counts(bool resets);

}  // namespace transom::python

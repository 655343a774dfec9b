// The optional instructions of this machine.
#pragma once

#include <string_view>

namespace transom::cpu {

using HasFeature = bool (*)(std::string_view name);

/// Takes a name of the compiler's `target` attribute, such as "avx2". False for an unknown one.
bool processor_has(std::string_view name);

}  // namespace transom::cpu

// The share of processor time that Linux's control groups give this process, as in a container.
#pragma once

#include <optional>
#include <string>

namespace transom::cpu {

/// In CPUs, rounded up: the least quota of the process's group and those above it, in either
/// version of cgroups. Empty if there is none. `root` is put before every path.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace transom::cpu

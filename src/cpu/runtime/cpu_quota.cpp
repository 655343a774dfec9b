// Reads the processor quota from Linux's control groups, version 1 or 2.
#include "cpu/runtime/cpu_quota.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

namespace transom::cpu {
namespace {

enum class Version { One, Two };

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// The path of the process's group, from lines of "number:controllers:path".
std::optional<std::string> own_group(const std::string& root, Version version) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (version == Version::Two ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

/// In CPUs. No quota is written "max" or -1.
double quota_in(const std::string& folder, Version version) {
  double quota = 0;
  double period = 0;
  if (version == Version::Two) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

/// For a mount at `folder` that shows the group `top` and those below it.
double least_quota(const std::string& folder, const std::string& top, const std::string& group,
                   Version version) {
  const std::string prefix = top == "/" ? "" : top;
  if (!(group + "/").starts_with(prefix + "/")) return HUGE_VAL;
  double least = quota_in(folder, version);
  for (std::string below = group.substr(prefix.size()); !below.empty();
       below.erase(below.rfind('/'))) {
    least = std::min(least, quota_in(folder + below, version));
  }
  return least;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  double least = HUGE_VAL;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  // "number parent device top folder options [optional fields] - type source controllers"
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(fields.back()))) continue;
    const Version version = type == "cgroup2" ? Version::Two : Version::One;
    if (const auto group = own_group(root, version)) {
      least = std::min(least, least_quota(root + fields[4], fields[3], *group, version));
    }
  }
  if (least >= INT_MAX) return std::nullopt;
  return static_cast<int>(std::ceil(least));
}

}  // namespace transom::cpu

// Arithmetic on sizes, for the checks and for every back end's planners.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/window.hpp"

namespace transom::core {

/// Sizes stay below this, so that a sum of a few of them, or one in bytes, fits in an int64.
inline constexpr std::int64_t kSizeLimit = std::int64_t{1} << 59;

/// For factors that are not negative. A product that reaches kSizeLimit stays there.
constexpr std::int64_t saturating_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > kSizeLimit ? kSizeLimit : product;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The size of the parts when `total` is cut evenly into as few as have at most `most` each.
constexpr std::int64_t even_share(std::int64_t total, std::int64_t most) {
  return ceil_div(total, ceil_div(total, std::max<std::int64_t>(most, 1)));
}

/// For estimates of cost.
constexpr double real(std::int64_t value) { return static_cast<double>(value); }

/// An estimate without its fraction. One that reaches kSizeLimit stays there.
constexpr std::int64_t saturating_size(double value) {
  return static_cast<std::int64_t>(std::min(value, real(kSizeLimit)));
}

}  // namespace transom::core

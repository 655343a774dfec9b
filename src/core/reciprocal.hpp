// Division by a constant as a multiplication, for devices on which dividing is slow.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::core {

/// For n below 2^31, n / divisor is (the high half of n * magic, plus n) >> shift.
struct Reciprocal {
  unsigned magic;
  unsigned shift;
};

constexpr Reciprocal reciprocal_of(std::int64_t value) {
  const auto divisor = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<unsigned>(std::bit_width(divisor - 1));
  const std::uint64_t magic = (((std::uint64_t{1} << shift) - divisor) << 32U) / divisor + 1;
  return {static_cast<unsigned>(magic), shift};
}

}  // namespace transom::core

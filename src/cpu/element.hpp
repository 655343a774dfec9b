// The C++ type of each dtype.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "transom/tensor.hpp"

namespace transom::cpu {

/// Conversions round to nearest even, and give the same NaNs as those of vectors do.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = word + 0x7FFFU + ((word >> 16U) & 1U);
    bits = static_cast<std::uint16_t>(value != value ? 0xFFFFU : rounded >> 16U);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFFU;
    std::uint32_t half = 0;
    if (magnitude >= 0x47800000U) {
      half = magnitude > 0x7F800000U ? 0x7E00U | ((magnitude >> 13U) & 0x1FFU) : 0x7C00U;
    } else if (magnitude < 0x38800000U) {
      // A subnormal's last place is that of 0.5 in float, so this addition does the rounding.
      half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    } else {
      half = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<std::uint16_t>(half | ((word >> 16U) & 0x8000U));
  }
  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t rebias = magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U;
    const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                           : std::bit_cast<float>((magnitude << 13U) + rebias);
    return (bits & 0x8000U) != 0 ? -value : value;
  }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The built-in type that holds every value of T.
template <class T>
using Builtin = std::conditional_t<kIsHalf<T>, float, T>;

template <class T>
Builtin<T> value_of(T element) {
  return static_cast<Builtin<T>>(element);
}

template <class T, class Number>
constexpr T element_of(Number value) {
  return static_cast<T>(static_cast<Builtin<T>>(value));
}

/// What max pooling starts from.
template <class T>
constexpr T lowest() {
  using Limits = std::numeric_limits<Builtin<T>>;
  return element_of<T>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
}

/// Each of these returns `use(T{})`, for the type T that its first argument names.
template <class Use>
decltype(auto) dispatch_floating(DType dtype, const Use& use) {
  if (dtype == DType::Float16) return use(Float16{});
  if (dtype == DType::BFloat16) return use(BFloat16{});
  if (dtype == DType::Float32) return use(float{});
  return use(double{});
}

/// The unsigned integer of that size.
template <class Use>
decltype(auto) dispatch_size(int bytes, const Use& use) {
  if (bytes == 1) return use(std::uint8_t{});
  if (bytes == 2) return use(std::uint16_t{});
  if (bytes == 4) return use(std::uint32_t{});
  return use(std::uint64_t{});
}

template <class Use>
decltype(auto) dispatch_dtype(DType dtype, const Use& use) {
  if (is_floating(dtype)) return dispatch_floating(dtype, use);
  if (dtype < DType::Int8) return dispatch_size(size_of(dtype), use);
  return dispatch_size(size_of(dtype),
                       [&](auto bits) { return use(std::make_signed_t<decltype(bits)>{}); });
}

}  // namespace transom::cpu

// The job of `max_gather`: rows of inputs, and the rows of outputs that read each.
#pragma once

#include <cstdint>
#include <span>

#include "core/window.hpp"
#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// No window may have this offset.
inline constexpr std::uint8_t kNoOffset = 0xFF;

/// Pixel x of a row reads the outputs at `x / stride * inner + tap.offset`, for the taps of phase
/// `x % stride`. Either a pixel fills a vector, or it is one element and the stride is 2.
struct MaxGather {
  /// A row of outputs. It can be read wherever a tap lands, inside it or not.
  struct Reader {
    const void* gradients;
    const std::uint8_t* offsets;
    std::int32_t label;
  };
  struct Row {
    void* result;
    std::span<const Reader> readers;
  };

  DType dtype = DType::Float32;
  std::span<const Row> rows;
  std::span<const std::span<const Tap>> phases;
  std::int64_t pixels = 0;
  std::int64_t inner = 0;
  /// Laid out as a reader: zero inside the row, and kNoOffset around it.
  const std::uint8_t* outside = nullptr;
  core::Range<std::int64_t> inside{};  // From these outputs, every tap lands in the row.
};

void max_gather(const MaxGather& job);

}  // namespace transom::cpu::simd

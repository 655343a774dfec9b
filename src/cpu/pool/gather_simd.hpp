// Pools runs of adjacent elements, such as pixels or rows, and writes them to the result.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/reducer.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// A window, or one axis's share of it.
struct Reach {
  std::int64_t offset = 0;  // Of the first tap.
  std::int32_t shape = 0;   // Which list of taps it has.
  std::int32_t label = 0;   // Of the first tap.
  float divisor = 1;

  [[nodiscard]] Reach plus(const Reach& other) const {
    return {offset + other.offset, shape + other.shape, label + other.label,
            divisor * other.divisor};
  }
};

/// The next result is `source`, `result` and `indices` elements on.
struct Steps {
  std::int64_t source = 0;
  std::int64_t result = 0;
  std::int64_t indices = 0;
};

/// What depends on an element's place in its run. Each is null, or can be read a vector past it.
struct Columns {
  const float* divisors = nullptr;        // A further factor of the divisor.
  const std::int32_t* origins = nullptr;  // What an index has more than a label.
  const std::int32_t* skipped = nullptr;  // What a label gains if padding tied with every tap.
};

/// What a gather reads. From a tensor, its run must be at least a vector.
enum class From : std::uint8_t {
  Scratch,  // In float32.
  Tensor,
  Pairs,  // Of a tensor: a tap of element i is elements 2i and 2i + 1, whose labels differ by 1.
};

/// For each plane and each choice of one reach per loop, element i of a result is the fold of
/// source[offset + tap.offset + i] over the window's taps, for i below `run`.
struct Gather {
  struct Loop {
    std::span<const Reach> reaches;
    std::int64_t result_step = 0;
    std::int64_t index_step = 0;
  };

  Reducer reducer = Reducer::Sum;
  bool in_blocks = false;  // For a Sum from a Tensor; see blocks.hpp.
  DType dtype = DType::Float32;
  std::span<const std::span<const Tap>> shapes;
  std::array<Loop, 3> loops;  // The outermost first.
  Reach base{};
  std::int64_t planes = 1;
  Steps plane_steps;
  std::int64_t run = 0;
  Columns columns{};

  const void* source = nullptr;
  From from = From::Tensor;
  std::int64_t labels_at = 0;  // In scratch memory, from a value to its label.
  std::int64_t ahead = 0;      // In a tensor, how many bytes ahead to fetch, if any.
  void* result = nullptr;
  std::byte* indices = nullptr;
  int index_bytes = 0;
};

void gather(const Gather& job);

/// The gradient of a gather from a tensor whose windows hold each input once. The job describes
/// that gather, but its reducer is Sum or Match, its source the outputs and its result the inputs.
void spread(const Gather& job);

inline constexpr int kLargestGroup = 16;

/// The same for scratch memory whose taps are `step` apart, in groups of the innermost loop's
/// results. A group's windows all hold the first tap of its last. They share their folds up to
/// that tap and on from it, so each costs about 2 + taps / group.
void gather_in_groups(const Gather& job, Tap step, int group);

}  // namespace transom::cpu::simd

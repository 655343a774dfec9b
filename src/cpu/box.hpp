// Part of a tensor, or of scratch memory, seen as [planes, depth, height, width, channels].
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/runtime/scratch.hpp"
#include "cpu/vocabulary.hpp"
#include "transom/plan.hpp"

namespace transom::cpu {

enum Dim : int { kPlane, kZ, kY, kX, kChannel, kDimCount };

using Sizes = std::array<int64_t, kDimCount>;

constexpr int dim_of(int axis) { return kZ + axis; }

inline int64_t volume(const Sizes& size) {
  return size[kPlane] * size[kZ] * size[kY] * size[kX] * size[kChannel];
}

struct Region {
  Sizes first{};
  Sizes size{};

  [[nodiscard]] Range range(int axis) const {
    return {first[dim_of(axis)], first[dim_of(axis)] + size[dim_of(axis)]};
  }
};

struct Box {
  std::byte* data = nullptr;  // A source is never written through this.
  DType dtype = DType::Float32;
  Sizes strides{};

  [[nodiscard]] int64_t offset(const Sizes& at) const {
    int64_t sum = 0;
    for (int dim = 0; dim < kDimCount; ++dim) sum += at[dim] * strides[dim];
    return sum;
  }
  /// The box that starts at `corner`.
  [[nodiscard]] Box from(const Sizes& corner) const {
    return {data + offset(corner) * size_of(dtype), dtype, strides};
  }
  /// Whether width x channels is one unbroken run.
  [[nodiscard]] bool has_dense_rows(const Sizes& size) const {
    return has_dense_pixels(size) && (size[kX] == 1 || strides[kX] == size[kChannel]);
  }
  [[nodiscard]] bool has_dense_pixels(const Sizes& size) const {
    return size[kChannel] == 1 || strides[kChannel] == 1;
  }
};

inline Box view_of(const void* data, DType dtype, const Sizes& strides) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): see Box::data.
  return {static_cast<std::byte*>(const_cast<void*>(data)), dtype, strides};
}

/// One item of a problem's batch.
struct Operands {
  Box source;
  Box result;
  Box indices;  // Null if there are none.
};

Operands operands_of(const WindowProblem& problem, const Buffers& buffers, int64_t item);

/// Tensors smaller than this come from the last-level cache, quickly enough for one pass.
inline constexpr int64_t kCachedBytes = 8 << 20;

inline bool moves_more_than(const WindowProblem& problem, int64_t bytes) {
  return problem.source_elements() + problem.result_elements() > bytes / size_of(problem.dtype);
}

Sizes source_sizes(const WindowProblem& problem);
Sizes result_sizes(const WindowProblem& problem);

/// The elements that one item of the source's batch lies within.
Range source_range_of(const WindowProblem& problem);

/// A box in `buffer` that is dense but for its rows, which are `pitch` apart.
Box allocate_box(Buffer& buffer, DType dtype, const Sizes& size, int64_t pitch);

/// For any strides. The dtypes may be a pair that simd::convert takes, if one box has dense rows.
void copy_box(const Box& from, const Box& to, const Sizes& size, Scratch& scratch);

}  // namespace transom::cpu

// Views of a problem's operands, and copies between boxes of any strides and dtypes.
#include "cpu/box.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cpu/simd/move.hpp"

namespace transom::cpu {
namespace {

struct Loop {
  int64_t count = 1;
  int64_t from = 1;
  int64_t to = 1;
};

/// The loops of a copy, innermost first in the result's order, merged where both sides allow.
struct Nest {
  std::array<Loop, kDimCount> loops{};
  int depth = 0;

  Nest(const Box& from, const Box& to, const Sizes& size) {
    for (int dim = kDimCount - 1; dim >= 0; --dim) {
      if (size[dim] == 1) continue;
      int at = depth++;
      for (; at > 0 && loops[at - 1].to > to.strides[dim]; --at) loops[at] = loops[at - 1];
      loops[at] = {size[dim], from.strides[dim], to.strides[dim]};
    }
    for (int at = depth - 1; at > 0; --at) {
      Loop& inner = loops[at - 1];
      if (loops[at].from != inner.from * inner.count || loops[at].to != inner.to * inner.count) {
        continue;
      }
      inner.count *= loops[at].count;
      std::shift_left(loops.begin() + at, loops.end(), 1);
      loops.back() = {};
      --depth;
    }
  }

  [[nodiscard]] bool has_runs() const { return loops[0].from == 1 && loops[0].to == 1; }

  /// Calls `visit(from, to)` once for each turn of all but the two innermost loops.
  template <class Visit>
  void for_each_sheet(const Box& from, const Box& to, const Visit& visit) const {
    for (int64_t i = 0; i < loops[4].count; ++i) {
      for (int64_t j = 0; j < loops[3].count; ++j) {
        for (int64_t k = 0; k < loops[2].count; ++k) {
          const int64_t source = i * loops[4].from + j * loops[3].from + k * loops[2].from;
          const int64_t result = i * loops[4].to + j * loops[3].to + k * loops[2].to;
          visit(from.data + source * size_of(from.dtype), to.data + result * size_of(to.dtype));
        }
      }
    }
  }
};

void copy_runs(Nest nest, const Box& from, const Box& to) {
  if (!nest.has_runs()) {
    // Runs of one element. The last loop is free, since a box that is converted has dense rows.
    std::shift_right(nest.loops.begin(), nest.loops.end(), 1);
    nest.loops[0] = {};
  }
  const Loop& rows = nest.loops[1];
  nest.for_each_sheet(from, to, [&](const std::byte* source, std::byte* result) {
    simd::convert({source, from.dtype, rows.from, result, to.dtype, rows.to, rows.count,
                   nest.loops[0].count});
  });
}

/// The result is dense along the first loop, and the source along the second.
void copy_transposed(const Nest& nest, const Box& from, const Box& to, Scratch& scratch) {
  using Direction = simd::Transposition::Direction;
  const Loop& first = nest.loops[0];
  const Loop& second = nest.loops[1];
  // Rows are read or written a few at a time from end to end, so they should be the far-flung side.
  // That counts for less than having rows enough to fill a vector.
  const int64_t lanes = simd::vector_bytes() / size_of(to.dtype);
  const bool source_has_rows = (first.count < lanes) == (second.count < lanes)
                                   ? std::abs(first.from) > second.to
                                   : first.count >= lanes;
  const Loop& row_loop = source_has_rows ? first : second;
  auto* rows = scratch[Scratch::kOffsets].reserve_array<int64_t>(row_loop.count);
  for (int64_t r = 0; r < row_loop.count; ++r)
    rows[r] = r * (source_has_rows ? first.from : second.to);
  const std::span<const int64_t> offsets(rows, row_loop.count);
  nest.for_each_sheet(from, to, [&](std::byte* source, std::byte* result) {
    const int bytes = size_of(to.dtype);
    source_has_rows ? simd::transpose({Direction::ToColumns, bytes, source, offsets, second.count,
                                       result, second.to, scratch.lookahead()})
                    : simd::transpose({Direction::ToRows, bytes, result, offsets, first.count,
                                       source, first.from, scratch.lookahead()});
  });
}

void copy_elements(Nest nest, const Box& from, const Box& to) {
  if (nest.loops[0].count < 8 && nest.loops[0].count < nest.loops[1].count) {
    std::swap(nest.loops[0], nest.loops[1]);
  }
  const Loop& inner = nest.loops[0];
  const Loop& outer = nest.loops[1];
  nest.for_each_sheet(from, to, [&](const std::byte* source, std::byte* result) {
    simd::copy_stepped({size_of(to.dtype), source, inner.from, outer.from, result, inner.to,
                        outer.to, outer.count, inner.count});
  });
}

void rearrange(Nest nest, const Box& from, const Box& to, Scratch& scratch) {
  auto* const end = nest.loops.begin() + nest.depth;
  auto* const read_run =
      std::ranges::find(nest.loops.begin() + 1, nest.loops.end(), 1, &Loop::from);
  if (nest.loops[0].to == 1 && read_run < end &&
      std::min(nest.loops[0].count, read_run->count) >= 4) {
    std::swap(nest.loops[1], *read_run);
    return copy_transposed(nest, from, to, scratch);
  }
  copy_elements(nest, from, to);
}

/// A dense box of `dtype` whose dimensions are in the same order as `model`'s.
Box staging_like(const Box& model, DType dtype, const Sizes& size, Scratch& scratch) {
  std::array<int, kDimCount> order{kChannel, kX, kY, kZ, kPlane};
  std::ranges::sort(order, {}, [&](int dim) { return std::abs(model.strides[dim]); });
  Box box{scratch[Scratch::kStaging].reserve(volume(size) * size_of(dtype)), dtype};
  int64_t stride = 1;
  for (const int dim : order) box.strides[dim] = std::exchange(stride, stride * size[dim]);
  return box;
}

Box box_of(const void* data, DType dtype, const core::Strides& strides, int64_t item) {
  const auto [z, y, x] = strides.axis;
  Box box = view_of(data, dtype, {strides.plane, z, y, x, strides.inner});
  box.data += item * strides.batch * size_of(dtype);
  return box;
}

}  // namespace

Operands operands_of(const WindowProblem& problem, const Buffers& buffers, int64_t item) {
  return {box_of(buffers.source, problem.dtype, problem.source, item),
          box_of(buffers.result, problem.dtype, problem.result, item),
          problem.has_indices()
              ? box_of(buffers.indices, problem.index_dtype, problem.indices, item)
              : Box{}};
}

Sizes source_sizes(const WindowProblem& problem) {
  return {problem.planes, problem.source_size(0), problem.source_size(1), problem.source_size(2),
          problem.inner};
}

Sizes result_sizes(const WindowProblem& problem) {
  return {problem.planes, problem.result_size(0), problem.result_size(1), problem.result_size(2),
          problem.inner};
}

Range source_range_of(const WindowProblem& problem) {
  const Sizes sizes = source_sizes(problem);
  const Sizes strides = operands_of(problem, {}, 0).source.strides;
  Range range{0, 1};
  for (int dim = 0; dim < kDimCount; ++dim) {
    (strides[dim] < 0 ? range.first : range.last) += (sizes[dim] - 1) * strides[dim];
  }
  return range;
}

Box allocate_box(Buffer& buffer, DType dtype, const Sizes& size, int64_t pitch) {
  const int64_t sheet = pitch * size[kY];
  const int64_t plane = sheet * size[kZ];
  return {buffer.reserve(plane * size[kPlane] * size_of(dtype)),
          dtype,
          {plane, sheet, pitch, size[kChannel], 1}};
}

void copy_box(const Box& from, const Box& to, const Sizes& size, Scratch& scratch) {
  if (volume(size) == 0) return;
  const Nest nest(from, to, size);
  if (nest.has_runs()) return copy_runs(nest, from, to);
  if (from.dtype == to.dtype) return rearrange(nest, from, to, scratch);

  // Conversion wants runs, so it is a step of its own, on the result's side if that has them.
  if (nest.loops[0].to == 1) {
    const Box staging = staging_like(to, from.dtype, size, scratch);
    rearrange(Nest(from, staging, size), from, staging, scratch);
    copy_runs(Nest(staging, to, size), staging, to);
  } else {
    const Box staging = staging_like(from, to.dtype, size, scratch);
    copy_runs(Nest(from, staging, size), from, staging);
    rearrange(Nest(staging, to, size), staging, to, scratch);
  }
}

}  // namespace transom::cpu

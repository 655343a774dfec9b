// Cuts a copy along one dimension, and shares the parts among threads.
#include "cpu/views/shared_copy.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/opposed.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {

Sizes strides_by_item(const WindowProblem& problem, const core::Strides& strides) {
  const core::TensorLayouts layouts(problem);
  const auto [z, y, x] = strides.axis;
  return {layouts.item_stride(strides), z, y, x, layouts.channel_stride(strides)};
}

Sizes sizes_by_item(const WindowProblem& problem, Sizes sizes) {
  const core::TensorLayouts layouts(problem);
  sizes[kPlane] = layouts.items();
  sizes[kChannel] = layouts.channels();
  return sizes;
}

void share_copy(const Context& context, const Box& from, const Box& to, const Sizes& size) {
  // A copy is bound by memory, so its cost goes by bytes.
  const int64_t cost = volume(size) * size_of(to.dtype) / 4;
  const int64_t parts = int64_t{4} * threads_for(context, cost);
  // Of the dimensions that give enough parts, the one that leaves the longest runs on both sides.
  const int cut = std::ranges::max(std::array{kPlane, kZ, kY, kX, kChannel}, {}, [&](int dim) {
    const int64_t read = std::abs(from.strides[dim]);
    const int64_t written = std::abs(to.strides[dim]);
    return std::pair(std::min(size[dim], parts), read == 0 ? written : std::min(read, written));
  });
  share_groups(context, 1, size[cut], cost, [&](int64_t /*group*/, Range range, Scratch& scratch) {
    Region part{{}, size};
    part.first[cut] = range.first;
    part.size[cut] = range.last - range.first;
    copy_box(from.from(part.first), to.from(part.first), part.size, scratch);
  });
}

}  // namespace transom::cpu

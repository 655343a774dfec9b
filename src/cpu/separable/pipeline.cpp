// Takes one tile through its stages: finds its source, copies what cannot be folded in place, and
// divides its sums.
#include "cpu/separable/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "cpu/element.hpp"
#include "cpu/separable/run_list.hpp"
#include "cpu/simd/move.hpp"

namespace transom::cpu {
namespace {

const bool* mark_used(const StageTable& table, Range results, Buffer& buffer) {
  if (!table.has_gaps()) return nullptr;
  const auto [first, last] = table.reach(results);
  auto* used = buffer.reserve_array<bool>(last - first);
  std::fill_n(used, last - first, false);
  for (const AxisWindow& window : table.windows(results)) {
    for (int64_t t = 0; t < window.count; ++t) {
      used[window.start - first + t * table.folding().dilation] = true;
    }
  }
  return used;
}

}  // namespace

Pipeline::Reach Pipeline::reach_of(const Region& tile) {
  Reach reach{tile};
  for (int at = 0; at < order_.stages.size(); ++at) {
    const int axis = order_.stages[at].axis;
    const StageTable& part = table(at, tile.range(axis));
    const auto [first, last] = part.reach(tile.range(axis));
    reach.region.first[dim_of(axis)] = first;
    reach.region.size[dim_of(axis)] = last - first;
    if (axis != kWidth) {
      reach.used[axis] = mark_used(part, tile.range(axis), scratch_[Scratch::kUsedDepths + axis]);
    }
  }
  // A row that is shorter than a vector could not be folded where it lies.
  const int64_t room = order_.problem.source_size(kWidth) - reach.region.first[kX];
  const int64_t least = ceil_div(order_.width, tile.size[kChannel]);
  if (order_.folds_width() && least <= room)
    reach.region.size[kX] = std::max(reach.region.size[kX], least);
  return reach;
}

/// While a tile is computed, its own result is fetched, and then the next tile's source.
void Pipeline::look_ahead(const Region& tile, const Region* next, const Operands& operands) {
  RunList runs(scratch_[Scratch::kRuns]);
  runs.add(operands.result, tile.size, {});
  if (operands.indices.data != nullptr) runs.add(operands.indices, tile.size, {});
  const auto is_tabled = [&](const Stage& stage) {
    const int dim = dim_of(stage.axis);
    return shared_tables_[&stage - order_.stages.begin()] || next->first[dim] == tile.first[dim];
  };
  if (next != nullptr && std::ranges::all_of(order_.stages, is_tabled)) {
    const Reach reach = reach_of(*next);
    runs.add(operands.source.from(reach.region.first), reach.region.size, reach.used);
  }
  const double work = order_.cost_per_result * real(volume(tile.size));
  scratch_.lookahead() = runs.spread_over(work / real(simd::kVectorsPerPiece * order_.width));
}

void Pipeline::run(const Region& tile, const Region* next_tile, const Operands& operands) {
  const auto& [source, result, indices] = operands;
  const int stages = order_.stages.size();
  if (stages == 0) return copy_box(source.from(tile.first), result, tile.size, scratch_);
  if (order_.looks_ahead) look_ahead(tile, next_tile, operands);
  auto [reach, used] = reach_of(tile);

  const DType element = order_.folds_dtype() ? order_.problem.dtype : order_.lanes;
  Block block{reach.size, source.from(reach.first), {}};
  if (!can_fold_in_place(order_, order_.stages[0], block.values, block.size)) {
    const Box copy = allocate(Scratch::kOtherValues, element, block.size);
    copy_box(block.values, copy, block.size, scratch_);
    block.values = copy;
  }

  for (int at = 0; at < stages; ++at) {
    const Stage stage = order_.stages[at];
    Block next{block.size, result, {}};
    next.size[dim_of(stage.axis)] = tile.size[dim_of(stage.axis)];
    const bool finishes = at == stages - 1 && order_.divisor != 0 &&
                          (stage.method != simd::Method::Along || element == order_.lanes);
    if (!finishes || !can_fold_in_place(order_, stage, result, next.size)) {
      next.values =
          allocate(Scratch::kValues + at % 2, finishes ? element : order_.lanes, next.size);
    }
    if (indices.data != nullptr) {
      next.labels = allocate(Scratch::kLabels + at % 2, order_.label_dtype(), next.size);
    }
    const Range results = tile.range(stage.axis);
    run_stage({order_, stage, table(at, results), results, used}, block, next, scratch_);
    if (stage.axis != kWidth) used[stage.axis] = nullptr;
    block = next;
  }

  if (order_.divisor == 0) divide(tile, block.values);
  if (block.values.data != result.data) copy_box(block.values, result, tile.size, scratch_);
  if (indices.data != nullptr) copy_box(block.labels, indices, tile.size, scratch_);
}

const StageTable& Pipeline::table(int stage, Range results) {
  if (shared_tables_[stage]) return *shared_tables_[stage];
  std::optional<StageTable>& own = own_tables_[stage];
  if (!own || !own->holds(results)) own.emplace(order_, stage, results);
  return *own;
}

Box Pipeline::allocate(int use, DType dtype, const Sizes& size) {
  // Short rows are padded to a vector, and long ones aligned. The others stay dense for copying.
  const int64_t row = size[kX] * size[kChannel];
  const bool pads = row < order_.width || (size[kChannel] < order_.width && row > 8 * order_.width);
  return allocate_box(scratch_[use], dtype, size, pads ? round_up(row, order_.width) : row);
}

void Pipeline::divide(const Region& tile, const Box& sums) {
  const auto divisor = [&](int axis, int64_t at) {
    return real(core::divisor(order_.problem.axes[axis], tile.first[dim_of(axis)] + at));
  };
  const int64_t channels = tile.size[kChannel];
  const int64_t row = tile.size[kX] * channels;
  std::byte* divisors = scratch_[Scratch::kDivisors].reserve(row * size_of(order_.lanes));
  const std::array columns{tile.first[kX], tile.size[kX], channels};
  if (std::exchange(divided_columns_, columns) != columns) {
    dispatch_floating(order_.lanes, [&]<class T>(T) {
      for (int64_t x = 0; x < tile.size[kX]; ++x) {
        std::fill_n(reinterpret_cast<T*>(divisors) + x * channels, channels,
                    element_of<T>(divisor(kWidth, x)));
      }
    });
  }
  for (int64_t z = 0; z < tile.size[kZ]; ++z) {
    for (int64_t y = 0; y < tile.size[kY]; ++y) {
      const double factor = divisor(kDepth, z) * divisor(kHeight, y);
      for (int64_t plane = 0; plane < tile.size[kPlane]; ++plane) {
        simd::divide(order_.lanes, sums.from({plane, z, y, 0, 0}).data, divisors, factor, row);
      }
    }
  }
}

}  // namespace transom::cpu

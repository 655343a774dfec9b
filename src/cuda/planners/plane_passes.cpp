// Orders the passes over whole planes, and lays their tiles out so that few lanes share a bank.
#include "cuda/planners/plane_passes.hpp"

#include <numeric>

#include "core/axis_table.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

int to_int(Size value) { return static_cast<int>(value); }

PlaneMethod method_of(const WindowProblem& problem) {
  if (!problem.is_backward()) {
    return is_pooling(problem) ? PlaneMethod::Pooling : PlaneMethod::Weighted;
  }
  return problem.reduction == Reduction::Max ? PlaneMethod::Scatter : PlaneMethod::Weighted;
}

/// Lanes that go along the width each take a row, so rows must start in different banks. Padding
/// makes the copies narrower, so two lanes to a bank are let be.
Size padded_row(Size width, Size chunk, Size bytes) {
  const Size unit = std::max<Size>(power_of_two_above(chunk * bytes), 4);
  const bool conflicts = unit <= 32 && width * chunk * bytes % (4 * unit) == 0;
  return width * chunk + (conflicts ? unit / bytes : 0);
}

Size fewest_taps(const Axis& axis) {
  if (axis.sampling == Sampling::Adaptive) return ceil_div(axis.in, axis.out);
  if (axis.sampling != Sampling::Sliding || axis.dilation > 1) return 1;
  return std::min(core::window<Size>(axis, 0).count, core::window(axis, axis.out - 1).count);
}

}  // namespace

PlanePasses::PlanePasses(const WindowProblem& original)
    : problem(original), method(method_of(original)), taps(most_taps(original)) {
  for (int a = 0; a < 3; ++a) {
    // A flat index counts the positions of an axis that only copies.
    if (problem.has_indices() ? is_unit(problem.axes[a]) : problem.axes[a].copies()) continue;
    int at = count++;
    for (; at > 0 && place_in_order(a) < place_in_order(order[at - 1]); --at) {
      order[at] = order[at - 1];
    }
    order[at] = a;
  }
  const int outermost = has_depth(problem) ? kDepth : kHeight;
  for (int pass = 0; pass < count && !is_dilated(problem); ++pass) {
    if (order[pass] == outermost) band_pass = pass;
  }
}

/// Passes with lower numbers go first.
double PlanePasses::place_in_order(int a) const {
  if (method == PlaneMethod::Scatter) return a;
  if (problem.reduction == Reduction::Max || problem.is_fixed_point()) return -a;
  // Shrink early and enlarge late, but give the least data to the passes that cost the most.
  const double growth = 1 / source_step(problem, a);
  const double cost = (can_unroll(a) ? 1 : 2) * (a == kWidth ? 1.3 : 1);
  return growth <= 1 ? growth * cost : growth / cost;
}

bool PlanePasses::can_unroll(int a) const {
  constexpr Size kMostFolds = 800;
  const Axis& along = problem.axes[a];
  if (method == PlaneMethod::Scatter) return along.out <= 64;
  // The host's sines differ from the device's.
  return along.sampling != Sampling::Lanczos && std::max(along.in, along.out) <= 128 &&
         taps[a] * problem.result_size(a) <= kMostFolds;
}

Size PlanePasses::run_length(int pass) const {
  constexpr Size kLongestRun = 16;
  const Axis& along = axis(pass);
  const bool overlaps = method == PlaneMethod::Pooling && along.sampling == Sampling::Sliding &&
                        along.dilation == 1 && along.taps > along.stride && along.out > 1;
  return overlaps ? std::min(ceil_div(along.taps, along.stride), kLongestRun) : 0;
}

Size band_count(const PlanePasses& passes, const PlaneTileShape& tile) {
  if (tile.band == 0) return 1;
  return ceil_div(passes.problem.result_size(passes.order[passes.band_pass.value()]), tile.band);
}

PlaneMemory::PlaneMemory(const PlanePasses& passes, const PlaneTileShape& tile)
    : passes_(passes),
      problem_(passes.problem),
      tile_(tile),
      cells_per_pixel_(tile.chunk / (tile.pairing == Pairing::Channels ? 2 : 1)),
      planes_of_cells_(tile.planes / (tile.pairing == Pairing::Planes ? 2 : 1)) {
  // Each pass writes over what the one before it read.
  std::array<Size, 2> halves{};
  for (int done = 0; done <= passes.count; ++done) {
    stages_[done] = stage_after(done);
    halves[done % 2] = std::max(halves[done % 2], stages_[done].bytes + stages_[done].index_bytes);
  }
  stages_[1].at = stages_[3].at = halves[0];
  bytes_ = halves[0] + halves[1];
  for (int pass = 0; pass < passes.count; ++pass) {
    tables_at_[pass] = bytes_;
    bytes_ += table_bytes(pass);
  }
}

PlaneMemory::Stage PlaneMemory::stage_after(int done) const {
  Stage stage{};
  for (int a = 0; a < 3; ++a) stage.sizes[a] = problem_.source_size(a);
  for (int pass = 0; pass < passes_.count; ++pass) {
    const int a = passes_.order[pass];
    if (is_banded(pass)) {
      stage.sizes[a] = pass < done ? tile_.band : source_span(problem_, a, tile_.band);
    } else if (pass < done) {
      stage.sizes[a] = problem_.result_size(a);
    }
  }
  const auto [depth, height, width] = stage.sizes;
  const bool is_first = done == 0;
  const bool is_last = done == passes_.count;
  const bool meets_width = (!is_first && passes_.order[done - 1] == kWidth) ||
                           (!is_last && passes_.order[done] == kWidth);
  if (is_first || is_last) {
    const Size bytes = size_of(problem_.dtype);
    const Size row = meets_width ? padded_row(width, tile_.chunk, bytes) : width * tile_.chunk;
    const Size elements = tile_.planes * depth * height * row;
    const bool has_indices = problem_.has_indices() && is_first == problem_.is_backward();
    stage.pitch = row * cells_per_pixel_ / tile_.chunk;
    // A flat tile may start up to 15 bytes in.
    stage.bytes = round_up(elements * bytes + 15, 16);
    if (has_indices)
      stage.index_bytes = round_up(elements * size_of(problem_.index_dtype) + 15, 16);
    return stage;
  }
  stage.pitch = (meets_width && cells_per_pixel_ < 32 ? width | 1 : width) * cells_per_pixel_;
  const Size cells = planes_of_cells_ * depth * height * stage.pitch;
  const bool holds_winners = problem_.has_indices() && !problem_.is_backward();
  stage.bytes = round_up(cells * (holds_winners ? 8 : 4), 16);
  if (passes_.method == PlaneMethod::Scatter) stage.index_bytes = round_up(cells * 2, 16);
  return stage;
}

Size PlaneMemory::table_bytes(int pass) const {
  if (passes_.method != PlaneMethod::Weighted) return 0;
  const int a = passes_.order[pass];
  return round_up(stages_[pass + 1].sizes[a] * (round_up(passes_.taps[a], 4) + 1) * 4, 16);
}

Staging PlaneMemory::staging(const Stage& stage, Size at, const core::Strides& strides,
                             bool is_source) const {
  const auto [depth, height, width] = stage.sizes;
  const Size pitch = stage.pitch * tile_.chunk / cells_per_pixel_;
  bool is_even = problem_.batch == 1 && strides.inner == 1;
  Size run = problem_.inner;
  for (const int a : {kWidth, kHeight, kDepth}) {
    const Size size = is_source ? problem_.source_size(a) : problem_.result_size(a);
    is_even &= strides.axis[a] == run || size == 1;
    run *= size;
  }
  is_even &= (strides.plane == run || tile_.planes == 1) && run * tile_.planes <= INT32_MAX;
  // A flat tile keeps its alignment, and pairs of channels must lie in whole words.
  const bool splits_pairs = tile_.pairing == Pairing::Channels && strides.plane % 2 != 0;
  const bool is_flat =
      tile_.chunk == problem_.inner && pitch == width * tile_.chunk && !splits_pairs;
  return {
      to_int(at),         !is_even ? TileForm::Strided : is_flat ? TileForm::Flat : TileForm::Even,
      to_int(pitch),      divisor_by(width * tile_.chunk),
      divisor_by(height), divisor_by(depth)};
}

Size PlaneMemory::pack(const Staging& staging, const core::Strides& strides, DType dtype) const {
  if (staging.form == TileForm::Flat || strides.inner != 1) return 1;
  const bool has_whole_rows = tile_.chunk == problem_.inner && problem_.has_dense_rows(strides);
  Size pack = std::gcd<Size>(16 / size_of(dtype), staging.pitch);
  for (const Size multiple : {strides.batch, strides.plane, strides.axis[kDepth],
                              strides.axis[kHeight], has_whole_rows ? 0 : strides.axis[kWidth],
                              has_whole_rows ? Size{staging.row.value} : tile_.chunk}) {
    pack = std::gcd(pack, multiple);
  }
  return pack;
}

PlanePass PlaneMemory::pass_at(int pass) const {
  const int a = passes_.order[pass];
  const auto strides_of = [&](const Stage& stage) {
    const Size slice = stage.sizes[kHeight] * stage.pitch;
    const std::array steps{stage.sizes[kDepth] * slice, slice, stage.pitch, cells_per_pixel_};
    return LineStrides{to_int(stage.at), to_int(stage.bytes), to_int(stage.pitch), to_int(steps[a]),
                       to_int(steps[a + 1])};
  };
  const Stage& to = stages_[pass + 1];
  const auto [depth, height, width] = to.sizes;
  const Size cells = planes_of_cells_ * depth * height * width * cells_per_pixel_;
  const Divisor outputs = divisor_by(passes_.axis(pass).out);
  const bool has_table = passes_.method == PlaneMethod::Weighted;
  return {.axis = converted<int>(passes_.axis(pass)),
          .sources = {0, to_int(problem_.source_size(a))},
          .results = {0, to_int(problem_.result_size(a))},
          .from = strides_of(stages_[pass]),
          .to = strides_of(to),
          .adjacent = divisor_by(cells_per_pixel_ * (a == kWidth ? 1 : width)),
          .rows = divisor_by(a == kDepth ? height : 1),
          .groups = {},
          .index_step = divisor_by(core::label_radix(problem_, a)),
          .out_magic = outputs.magic,
          .out_shift = outputs.shift,
          .lines = to_int(cells / to.sizes[a]),
          .pieces = 0,
          .share = 0,
          .taps = to_int(passes_.taps[a]),
          .fewest_taps = to_int(fewest_taps(passes_.axis(pass))),
          .room = to_int(stages_[pass].sizes[a]),
          .certain = 0,
          .extra_at = to_int(has_table ? tables_at_[pass] : to.at + to.bytes)};
}

PlaneLayout PlaneMemory::layout() const {
  const Stage& first = stages_[0];
  const Stage& last = stages_[passes_.count];
  const Stage& indexed = problem_.is_backward() ? first : last;
  PlaneLayout layout{.passes = {},
                     .source = staging(first, first.at, problem_.source, true),
                     .result = staging(last, last.at, problem_.result, false),
                     .indices = staging(indexed, indexed.at + indexed.bytes, problem_.indices,
                                        problem_.is_backward()),
                     .chunk = divisor_by(tile_.chunk),
                     .chunks = divisor_by(problem_.inner / tile_.chunk),
                     .bands = divisor_by(band_count(passes_, tile_)),
                     .band = to_int(tile_.band),
                     .band_axis = passes_.order[passes_.band_pass.value_or(0)],
                     .band_pass = passes_.band_pass.value_or(0),
                     .planes = to_int(tile_.planes),
                     .inner = to_int(problem_.inner)};
  for (int pass = 0; pass < passes_.count; ++pass) layout.passes[pass] = pass_at(pass);
  return layout;
}

}  // namespace transom::cuda

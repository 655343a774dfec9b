// The classes of problem on which kernels/planes.cuh wins, from timings on an H200. Its passes are
// cheap where a thread takes a whole line, and its copies where a tile has all the channels.
#include "cuda/planners/plane_classes.hpp"

#include "cuda/planners/plane_division.hpp"

namespace transom::cuda {
namespace {

/// What the rules ask of the default tile. It is chosen only if one of them gets that far.
class TileFacts {
 public:
  TileFacts(const PlanePasses& passes, const Hardware& hardware)
      : passes_(passes), hardware_(hardware) {}

  [[nodiscard]] bool has_many_planes() const {
    const Arrangement& problem = passes_.problem;
    return problem.all_planes() * problem.inner >= Size{2} * hardware_.multiprocessors;
  }
  [[nodiscard]] bool has_all_channels() const {
    return division().tile.chunk == passes_.problem.inner;
  }
  [[nodiscard]] bool is_cut() const { return division().tile.band > 0; }
  [[nodiscard]] bool is_whole(int pass) const { return division().works[pass].is_whole; }
  [[nodiscard]] bool is_all_whole() const {
    return std::ranges::count_if(division().works, &PassWork::is_whole) == passes_.count;
  }
  /// Whether the pass that meets the most data takes whole lines.
  [[nodiscard]] bool is_mostly_whole() const {
    const Arrangement& problem = passes_.problem;
    return is_whole(problem.source_elements() >= problem.result_elements() ? 0 : passes_.count - 1);
  }
  /// A view of 16-bit elements may have to be loaded one element at a time.
  [[nodiscard]] bool loads_well() const {
    const Arrangement& problem = passes_.problem;
    const Staging& source = division().layout.source;
    return source.form == TileForm::Flat ||
           division().memory.pack(source, problem.source, problem.dtype) * size_of(problem.dtype) >=
               4;
  }
  [[nodiscard]] bool uses_memory_well() const {
    const PlaneDivision& chosen = division();
    return (has_all_channels() || chosen.tile.chunk * size_of(passes_.problem.dtype) >= 32) &&
           chosen.tiles * chosen.layout.bands.value >= hardware_.multiprocessors / 2;
  }

 private:
  [[nodiscard]] const PlaneDivision& division() const {
    if (!division_) division_.emplace(passes_, PlaneEffort{}, true, hardware_);
    return *division_;
  }

  const PlanePasses& passes_;
  const Hardware& hardware_;
  mutable std::optional<PlaneDivision> division_;
};

int row_pack_bytes(const Arrangement& problem) {
  const int pack = problem.is_backward() ? problem.result_row_pack() : problem.source_row_pack();
  return pack * size_of(problem.dtype);
}

bool has_packs(const Arrangement& problem) {
  return row_pack_bytes(problem) >= 4 * size_of(problem.dtype);
}

bool has_short_axis(const PlanePasses& passes) {
  return std::ranges::any_of(std::span(passes.order).first(passes.count),
                             [&](int a) { return passes.can_unroll(a); });
}

/// Whether planar 16-bit rows have an odd length, so that no pair of elements moves as a word.
bool has_odd_rows(const Arrangement& problem, int row_pack) {
  return size_of(problem.dtype) == 2 && problem.inner == 1 && row_pack == 1 && !is_dilated(problem);
}

/// For sliding windows, forward. Only those that share most of their taps repay the passes.
bool overlaps_on_odd_rows(const Arrangement& problem, int row_pack) {
  return has_odd_rows(problem, row_pack) && overlap(problem) > 4;
}

/// For sliding windows, forward. Registers hold their own on small ones, if they load whole packs.
bool has_many_taps(const Arrangement& problem) {
  const Size least = has_depth(problem)              ? 64
                     : problem.lanes() >= 4          ? 49
                     : row_pack_bytes(problem) == 16 ? 36
                                                     : 25;
  return problem.window_taps() >= least;
}

bool suits_maxima(const PlanePasses& passes, const TileFacts& tile) {
  const Arrangement& problem = passes.problem;
  const Size taps = problem.window_taps();
  if (!is_sliding(problem)) {
    const bool has_tiny_slices =
        has_depth(problem) && problem.axes[kHeight].taps * problem.axes[kWidth].taps < 32;
    return (taps < 32 || has_tiny_slices) && !tile.is_cut() && tile.loads_well();
  }
  if (overlap(problem) == 1) {
    // Only large planar boxes that leave no input out.
    const Axis& width = problem.axes[kWidth];
    return has_depth(problem) && problem.inner == 1 && taps >= 125 && width.stride == width.span();
  }
  if (has_depth(problem)) return has_many_taps(problem);
  if (!has_many_taps(problem)) {
    return overlaps_on_odd_rows(problem, problem.source_row_pack()) && has_short_axis(passes) &&
           !tile.is_cut() && tile.is_whole(0) && tile.loads_well();
  }
  if (tile.is_all_whole()) return true;
  if (taps < 81) return taps >= 64 && !tile.is_cut() && tile.is_whole(0) && tile.loads_well();
  return tile.loads_well() && (!tile.is_cut() || tile.is_whole(0));
}

bool suits_maxima_gradient(const PlanePasses& passes, const TileFacts& tile) {
  const Arrangement& problem = passes.problem;
  const Axis& width = problem.axes[kWidth];
  if (!is_sliding(problem) || overlap(problem) > 50) return true;
  const double least_overlap = has_odd_rows(problem, problem.result_row_pack()) ? 4 : 12;
  if (overlap(problem) >= least_overlap && passes.count > 1 && tile.is_all_whole()) return true;
  if (problem.lanes() > 1) return false;
  const bool has_odd_stride = width.stride > 2 && problem.result_row_pack() % width.stride != 0;
  const bool has_tiny_rows = width.in <= 16 && row_pack_bytes(problem) <= 4;
  return (overlap(problem) == 1 && has_odd_stride) || has_tiny_rows ||
         (problem.window_taps() >= 100 && passes.can_unroll(kWidth));
}

bool suits_adaptive_averages(const PlanePasses& passes, const TileFacts& tile) {
  return has_short_axis(passes) && tile.has_many_planes() && tile.has_all_channels() &&
         !(passes.problem.is_backward() && tile.is_cut());
}

bool suits_sliding_averages(const PlanePasses& passes, const TileFacts& tile) {
  const Arrangement& problem = passes.problem;
  // Where windows do not overlap, the flexible schedule is slower than PyTorch.
  if (overlap(problem) == 1) return false;
  const bool is_narrow =
      size_of(problem.dtype) == 2 && problem.window_taps() >= 16 && !has_packs(problem);
  const bool is_odd = passes.count > 1 && overlaps_on_odd_rows(problem, problem.result_row_pack());
  if (!(has_many_taps(problem) || is_narrow || is_odd) || tile.is_cut() || !tile.loads_well())
    return false;
  return tile.has_all_channels() ? tile.is_whole(0) : tile.is_all_whole();
}

bool suits_sliding_averages_gradient(const PlanePasses& passes, const TileFacts& tile) {
  const Arrangement& problem = passes.problem;
  const Size taps = problem.window_taps();
  if (is_tiled(problem) && has_packs(problem)) return false;  // Spreading runs at a copy's speed.
  // Other kernels would scatter their stores, or divide for each.
  if (overlap(problem) == 1 && problem.inner == 1 && problem.axes[kWidth].stride > 2 &&
      problem.result_row_pack() == 1) {
    return has_depth(problem) || (tile.has_many_planes() && !tile.is_cut());
  }
  const bool is_large =
      taps >= 100 || (!has_packs(problem) && taps >= (size_of(problem.dtype) == 2 ? 16 : 25));
  if (!is_large || !has_short_axis(passes) || !tile.has_all_channels() || tile.is_cut())
    return false;
  const bool is_whole =
      taps >= 100 || overlap(problem) == 1 ? tile.is_mostly_whole() : tile.is_all_whole();
  return is_whole && tile.loads_well();
}

bool suits_averages(const PlanePasses& passes, const TileFacts& tile) {
  if (!is_sliding(passes.problem)) return suits_adaptive_averages(passes, tile);
  return passes.problem.is_backward() ? suits_sliding_averages_gradient(passes, tile)
                                      : suits_sliding_averages(passes, tile);
}

bool suits_resizing(const PlanePasses& passes, const TileFacts& tile) {
  const Arrangement& problem = passes.problem;
  const Axis& width = problem.axes[kWidth];
  if (problem.is_backward()) {
    const bool has_many_readers = passes.taps[kHeight] > 8 && width.in <= 128;
    const bool has_short_lines =
        has_short_axis(passes) &&
        (has_depth(problem) || (tile.has_many_planes() && tile.is_mostly_whole() &&
                                (!tile.is_cut() || width.out > width.in)));
    return (has_many_readers || has_short_lines) && tile.has_all_channels();
  }
  if (width.smooths() && width.out < width.in && !problem.is_fixed_point()) {
    return width.in <= 200 && tile.has_all_channels() && tile.loads_well();
  }
  // Plain shrinking need not read every row.
  const bool skips = !width.smooths() && width.in > 2 * width.out;
  const bool has_many_loads =
      size_of(problem.dtype) == 2 && passes.taps[kWidth] >= 4 && width.out > width.in;
  if (skips || width.out > (has_many_loads ? 128 : 64) || !has_short_axis(passes)) return false;
  return tile.has_all_channels() && tile.loads_well() &&
         (has_many_loads ? tile.is_mostly_whole() : tile.is_all_whole());
}

}  // namespace

bool suits_planes(const PlanePasses& passes, const Hardware& hardware) {
  const Arrangement& problem = passes.problem;
  // A short call is over before its barriers are repaid.
  const Size bytes =
      (problem.source_elements() + problem.result_elements()) * size_of(problem.dtype);
  if (bytes < Size{hardware.multiprocessors} << 14 ||
      std::ranges::all_of(problem.axes, core::is_global)) {
    return false;
  }
  const TileFacts tile(passes, hardware);
  if (passes.method == PlaneMethod::Scatter) {
    return suits_maxima_gradient(passes, tile) && tile.uses_memory_well();
  }
  if (passes.count == 1 && !has_short_axis(passes)) return false;  // Lines would be few.
  const bool suits = problem.reduction == Reduction::Max      ? suits_maxima(passes, tile)
                     : problem.reduction == Reduction::Resize ? suits_resizing(passes, tile)
                                                              : suits_averages(passes, tile);
  return suits && tile.uses_memory_well();
}

}  // namespace transom::cuda

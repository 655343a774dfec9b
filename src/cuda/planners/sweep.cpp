// Plans kernels/sweep.cuh: pooling with large windows that overlap.
#include "cuda/planners/sweep.hpp"

#include <numeric>

#include "cuda/planners/runs.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

// A winner's place has this many bits for its row; see the kernel.
constexpr Size kMostPlacedRows = Size{1} << 17;

struct Effort {
  Size longest_run = 16;
  Size columns = 128;  // The most in a tile.
  int threads = 256;
  bool evens = true;
};

bool is_placed(const WindowProblem& problem) {
  return problem.reduction == Reduction::Max &&
         (problem.has_indices() || problem.dtype == DType::Float64);
}

/// A winner's place must have room for the planes too, if they are to be rows.
Arrangement arranged(const WindowProblem& problem) {
  Arrangement made(problem);
  return is_placed(problem) && problem.planes >= kMostPlacedRows / 2 ? made
                                                                     : made.with_planes_as_rows();
}

Size phase_count(const Axis& axis) { return axis.dilation / std::gcd(axis.stride, axis.dilation); }

/// The undilated problem with the sizes of the largest phase; see kernels/phases.cuh.
Arrangement one_phase(Arrangement problem) {
  for (int a = 0; a < 3; ++a) {
    Axis& axis = problem.axes[a];
    const Size phases = phase_count(axis);
    problem.source.axis[a] *= axis.dilation;
    problem.result.axis[a] *= phases;
    problem.indices.axis[a] *= phases;
    axis.in = ceil_div(axis.in, axis.dilation);
    axis.out = ceil_div(axis.out, phases);
    axis.stride = axis.stride * phases / axis.dilation;
    axis.dilation = 1;
  }
  return problem;
}

/// The sizes that follow from a problem and a tile.
struct Lines {
  Lines(const Arrangement& arranged, const Effort& effort)
      : problem(arranged),
        down(run_along(arranged.axes[kHeight], effort.longest_run, effort.evens)),
        across(run_along(arranged.axes[kWidth], effort.longest_run, effort.evens)) {}

  [[nodiscard]] TileShape smallest() const { return {1, down, across, 1}; }
  [[nodiscard]] Size span(const TileShape& tile) const {
    return source_span(problem, kWidth, tile.columns);
  }
  [[nodiscard]] Size all_lines() const {
    return problem.all_planes() * problem.result_size(kHeight);
  }
  /// With few lines a warp's runs share one, which then skips a bank after every 32 columns.
  [[nodiscard]] bool is_skewed() const { return problem.inner == 1 && all_lines() < 8; }
  /// An odd number of pixels, so that threads on neighbouring lines use different banks.
  [[nodiscard]] Size pitch(const TileShape& tile) const {
    const Size columns = std::max(span(tile), tile.columns);
    return ((columns + (is_skewed() ? columns / 32 : 0)) | 1) * tile.chunk;
  }
  [[nodiscard]] Size bytes(const TileShape& tile) const {
    return tile.lines() * pitch(tile) * sum_bytes(problem.dtype) * (is_placed(problem) ? 2 : 1);
  }
  [[nodiscard]] bool has_room() const { return bytes(smallest()) <= kSharedBytes; }
  [[nodiscard]] Size runs_per_line(const TileShape& tile) const {
    return tile.columns / across * tile.chunk;
  }

  [[nodiscard]] TileShape tile_for(const Effort& effort) const {
    TileShape tile = smallest();
    tile.chunk = even_share(problem.inner, 32 / size_of(problem.dtype));
    // With few lines, only a wider tile can keep the threads busy.
    const Size columns = effort.columns * std::max<Size>(16 / all_lines(), 1);
    const Size runs = std::min(columns / across, effort.threads / (down * tile.chunk));
    tile.columns *= even_share(ceil_div(problem.result_size(kWidth), across), runs);
    tile.set_lines(problem, effort.threads / runs_per_line(tile), down);
    const auto fits = [&] {
      return bytes(tile) <= kSharedBytes && tile.lines() * runs_per_line(tile) <= effort.threads;
    };
    while (!fits() && tile.shrink(smallest())) {
    }
    return tile;
  }

  const Arrangement& problem;
  Size down;
  Size across;
};

Size row_stride(const WindowProblem& problem) {
  return problem.axes[kHeight].in > 1 ? problem.source.axis[kHeight] : 0;
}

Size default_longest_run(const WindowProblem& problem) {
  const Size taps = std::max(problem.axes[kHeight].taps, problem.axes[kWidth].taps);
  return taps >= 48 && !is_placed(problem) && sum_bytes(problem.dtype) == 4 ? 32 : 16;
}

/// A block waits twice for its slowest thread, so several must share a multiprocessor.
int resident_threads(const WindowProblem& problem) {
  return sum_bytes(problem.dtype) == 8 ? 512 : is_placed(problem) ? 768 : 1024;
}

Size additions(const WindowProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  return depth.taps + std::min(height.taps, kMostRunAdditions) +
         std::min(width.taps, kMostRunAdditions);
}

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  if (const auto why = why_not_sweep(problem)) return Estimate::declined(*why);
  if (problem.reduction == Reduction::Average &&
      (!is_sliding(problem) || (overlap(problem) <= 4 && problem.axes[kWidth].taps < 14))) {
    return Estimate::slow("its narrow loads do not pay for averages that hardly overlap");
  }
  return Estimate::suited();
}

}  // namespace

std::optional<std::string_view> why_not_sweep(const WindowProblem& problem) {
  if (problem.pass != Pass::Forward) return "it runs forward pooling";
  if (!fits_32_bits(problem)) return kTooLarge;
  // Each phase needs a few inputs and outputs along every axis.
  if (std::ranges::any_of(problem.axes, [](const Axis& axis) {
        return axis.dilation > 1 &&
               (axis.dilation > axis.in / 2 || phase_count(axis) > 2 * axis.out);
      })) {
    return "the dilation is too long for its input";
  }
  const Axis& height = problem.axes[kHeight];
  if (is_placed(problem) &&
      (problem.axes[kDepth].in * height.in + height.taps >= kMostPlacedRows)) {
    return "a plane has too many rows to number the winners";
  }
  if (averages_many_bytes(problem)) return kTooManyBytes;
  if (problem.reduction == Reduction::Average && additions(problem) > kMostAdditions) {
    return "its sum over this many slices would drift";
  }
  const Arrangement regrouped = one_phase(arranged(problem));
  if (!fits_in_bytes(row_stride(regrouped), problem.dtype)) return kTooLarge;
  const Lines lines(regrouped, {default_longest_run(problem)});
  if (!lines.has_room()) {
    return "one run of windows does not fit in shared memory";
  }
  return std::nullopt;
}

std::optional<Schedule> plan_sweep(const WindowProblem& original, const Hardware& /*hardware*/,
                                   int variant) {
  const Arrangement whole = arranged(original);
  const Arrangement problem = one_phase(whole);
  const Size taps = problem.axes[kWidth].taps;
  const bool small_planes = problem.inner == 1 && problem.result_size(kWidth) <= 32;
  Effort standard{default_longest_run(problem), taps > 32 ? 256 : 128, small_planes ? 128 : 256};
  if (variant == kFlexible && problem.reduction == Reduction::Max) {
    const Effort uneven{standard.longest_run, standard.columns, standard.threads, false};
    if (Lines(problem, uneven).has_room()) standard = uneven;
  }
  std::vector<Effort> others;
  for (const Size run : {standard.longest_run, standard.longest_run / 2}) {
    for (const Size columns : {64, 128, 256}) {
      for (const int threads : {128, 256}) others.push_back({run, columns, threads});
    }
    if (problem.reduction == Reduction::Average) break;  // The run decides the order of a sum.
  }
  const auto effort = pick_variant(standard, others, variant, [&](const Effort& tried) {
    const Lines lines(problem, tried);
    return std::tuple(lines.tile_for(tried), lines.down, lines.across, tried.threads);
  });
  if (!effort) return std::nullopt;

  const Lines lines(problem, *effort);
  const TileShape tile = lines.tile_for(*effort);
  std::array<Size, 3> phases{};
  std::ranges::transform(whole.axes, phases.begin(), phase_count);
  const Size blocks = block_count(problem, tile) * phases[0] * phases[1] * phases[2];
  const SweepArguments arguments{
      whole.shape(),
      tiling_of(problem, tile),
      divisor_by(lines.span(tile)),
      divisor_by(tile.rows / lines.down),
      divisor_by(tile.lines()),
      static_cast<int>(lines.pitch(tile)),
      static_cast<int>(row_stride(problem) * size_of(problem.dtype)),
      {divisor_by(phases[0]), divisor_by(phases[1]), divisor_by(phases[2])}};
  Stub stub = problem.stub("sweep.cuh", "Sweep", "SweepArguments", effort->threads);
  stub.resident_blocks(resident_threads(problem) / effort->threads)
      .constant("kChunk", tile.chunk)
      .flag("kPhased", is_dilated(whole))
      .flag("kSkewed", lines.is_skewed());
  add_run(stub, "Down", problem, kHeight, lines.down);
  add_run(stub, "Across", problem, kWidth, lines.across);
  return Schedule{{Launch(std::move(stub), arguments, blocks, lines.bytes(tile))},
                  concat(tile.label(), ", runs of ", lines.down, "x", lines.across, ", ",
                         effort->threads, " threads")};
}

constinit const Planner kSweep =
    Planner::for_windows<estimate, plan_sweep>("sweep", {Reduction::Max, Reduction::Average});

}  // namespace transom::cuda

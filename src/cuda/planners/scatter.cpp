// Plans kernels/scatter.cuh: gradients of max pooling, at a cost that does not grow with the
// window.
#include "cuda/planners/sums.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

struct Effort {
  Size side = 32;  // Of a tile, at most.
  int threads = 64;
};

// Pitches are odd in pixels, so that threads on neighbouring lines use different banks.
Size winner_pitch(const WindowProblem& problem, const TileShape& tile) {
  return (source_span(problem, kWidth, tile.columns) | 1) * tile.chunk;
}

Size result_pitch(const TileShape& tile) { return (tile.columns | 1) * tile.chunk; }

/// Shares take most of the shared memory, so they are long only if their own sums are.
bool has_long_shares(const WindowProblem& problem) {
  const auto [slices, rows, columns] = most_readers(problem);
  return is_long_down_and_across({slices, rows, 0});
}

bool has_long_sums(const WindowProblem& problem) {
  return is_long_down_and_across(most_readers(problem));
}

Size shared_bytes(const WindowProblem& problem, const TileShape& tile) {
  const Size share = sum_bytes(problem.dtype) * (has_long_shares(problem) ? 4 : 2);
  const Size sum = sum_bytes(problem.dtype) * (has_long_sums(problem) ? 2 : 1);
  return round_up(tile.lines() * (winner_pitch(problem, tile) * share + result_pitch(tile) * sum),
                  16);
}

TileShape tile_for(const Arrangement& problem, const Effort& effort) {
  const auto& [depth, height, width] = problem.axes;
  TileShape tile;
  tile.chunk = even_share(problem.inner, 32 / size_of(problem.dtype));
  tile.columns = even_share(width.in, tile.chunk > 4 ? effort.side / 2 : effort.side);
  tile.rows = even_share(height.in, effort.side);
  tile.planes = even_share(problem.all_planes(), effort.threads / (tile.rows * tile.chunk));
  while (shared_bytes(problem, tile) > kSharedBytes) tile.shrink({});
  return tile;
}

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  if (!problem.is_backward()) {
    return Estimate::declined("it runs the gradient of max pooling");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  if (shared_bytes(problem, {}) > kSharedBytes) {
    return Estimate::declined("one input's readers do not fit in shared memory");
  }
  return Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& /*hardware*/,
                             int variant) {
  Arrangement problem(original);
  problem.with_planes_as_rows();
  std::vector<Effort> others;
  for (const Size side : {16, 32, 64}) {
    for (const int threads : {64, 128}) others.push_back({side, threads});
  }
  const auto effort = pick_variant(
      Effort{32, problem.inner == 1 ? 64 : 128}, others, variant,
      [&](const Effort& tried) { return std::pair(tile_for(problem, tried), tried.threads); });
  if (!effort) return std::nullopt;

  const auto& [depth, height, width] = problem.axes;
  const TileShape tile = tile_for(problem, *effort);
  const ScatterArguments arguments{problem.shape(),
                                   tiling_of(problem, tile),
                                   divisor_by(source_span(problem, kWidth, tile.columns)),
                                   divisor_by(width.taps),
                                   divisor_by(height.taps),
                                   divisor_by(height.in),
                                   divisor_by(width.in),
                                   static_cast<int>(winner_pitch(problem, tile)),
                                   static_cast<int>(result_pitch(tile))};
  Stub stub = problem.stub("scatter.cuh", "Scatter", "ScatterArguments", effort->threads);
  stub.resident_blocks(0)
      .flag("kLongShares", has_long_shares(problem))
      .flag("kLongSums", has_long_sums(problem));
  return Schedule{
      {Launch(std::move(stub), arguments, block_count(problem, tile), shared_bytes(problem, tile))},
      concat(tile.label(), ", ", effort->threads, " threads")};
}

}  // namespace

constinit const Planner kScatter =
    Planner::for_windows<estimate, plan>("scatter", {Reduction::Max});

}  // namespace transom::cuda

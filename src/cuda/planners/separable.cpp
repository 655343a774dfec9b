// Plans kernels/separable.cuh: weighted windows of many taps.
#include "cuda/planners/sums.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 256;

struct Effort {
  Size loads_across = 64;     // The most in a line.
  Size items_per_thread = 1;  // While filtering down.
  Size in_flight = 4;
};

/// The sizes that follow from a problem and a tile.
struct Lines {
  explicit Lines(const Arrangement& arranged)
      : problem(arranged), taps(most_taps(arranged)), whole_rows(arranged.inner <= 32) {
    const int pack = whole_rows ? std::max(problem.source_row_pack(), problem.lanes(problem.source))
                                : problem.lanes(problem.source);
    // Only wide packs or none, so that few kernels serve all sizes.
    load = pack >= 4 ? std::min(pack, problem.is_backward() ? 8 : 4) : 1;
    places = load == 1 ? 4 : 1;
    lanes = problem.lanes(problem.result) >= 4 ? 4 : 1;
  }

  [[nodiscard]] TileShape smallest() const {
    return {1, 1, 1, whole_rows ? problem.inner : std::max(load, lanes)};
  }
  [[nodiscard]] Size loads(const TileShape& tile) const {
    const Size lead = tile.chunk % load == 0 ? 0 : load - 1;
    const Size all = ceil_div(problem.source_size(kWidth) * tile.chunk, load);
    const Size needed =
        ceil_div(source_span(problem, kWidth, tile.columns) * tile.chunk + lead, load);
    return ceil_div(std::min(needed, all), places);
  }
  [[nodiscard]] Size pitch(const TileShape& tile) const {
    return round_up(loads(tile) * load * places, 4);
  }
  [[nodiscard]] Size lines_at_once() const { return lanes == 1 ? 4 : 1; }
  [[nodiscard]] Size bytes(const TileShape& tile) const {
    return table_bytes(tile, taps, sum_bytes(problem.dtype)) +
           round_up(tile.lines(), lines_at_once()) * pitch(tile) * sum_bytes(problem.dtype);
  }

  [[nodiscard]] TileShape tile_for(const Effort& effort) const {
    const TileShape least = smallest();
    TileShape tile = least;
    if (!whole_rows)
      tile.chunk *= even_share(problem.inner / least.chunk, 8 * load * places / least.chunk);
    const Size chunks = effort.loads_across * load * places / tile.chunk;
    const auto room = static_cast<double>(chunks);
    const double columns =
        std::max(room / source_step(problem, kWidth),
                 static_cast<double>(2 * taps[kWidth]) / source_step(problem, kWidth));
    tile.columns =
        even_share(problem.result_size(kWidth), static_cast<Size>(std::min(columns, 512.0)));
    tile.set_lines(problem, effort.items_per_thread * kThreads / loads(tile));
    while (bytes(tile) > kSharedBytes && tile.shrink(least)) {
    }
    return tile;
  }

  const Arrangement& problem;
  std::array<Size, 3> taps;
  bool whole_rows;  // Few channels are never cut into chunks, so a load may cross pixels.
  Size load;
  Size places;
  Size lanes;
};

Estimate estimate(const WindowProblem& problem, const Hardware& /*hardware*/) {
  const bool picks = problem.axes[kWidth].picks() && !problem.is_backward();
  if (problem.reduction == Reduction::Resize && (picks || !is_floating(problem.dtype))) {
    return Estimate::declined("it runs floating filters and averages");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  if (averages_many_bytes(problem)) return Estimate::declined(kTooManyBytes);
  const Arrangement arranged(problem);
  const Lines lines(arranged);
  if (lines.bytes(lines.smallest()) > kSharedBytes - 64) {
    return Estimate::declined("one window does not fit in shared memory");
  }
  return Estimate::suited();
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  Arrangement problem(original);
  problem.with_planes_as_rows();
  const Lines lines(problem);
  Effort standard{problem.inner > 32 ? 32 : 64, 8,
                  lines.places > 1 || (problem.is_backward() && lines.taps[kHeight] <= 4) ? 4 : 8};
  while (standard.items_per_thread > 1 &&
         block_count(problem, lines.tile_for(standard)) < hardware.multiprocessors * 3) {
    standard.items_per_thread /= 2;
  }
  std::vector<Effort> others;
  for (const Size across : {32, 64, 128}) {
    for (const Size items : {1, 2, 4, 8}) others.push_back({across, items, standard.in_flight});
  }
  const auto effort = pick_variant(standard, others, variant, [&](const Effort& tried) {
    return std::pair(lines.tile_for(tried), tried.in_flight);
  });
  if (!effort) return std::nullopt;

  const TileShape tile = lines.tile_for(*effort);
  const SeparableArguments arguments{problem.shape(),
                                     tiling_of(problem, tile),
                                     table_layout(tile, lines.taps, sum_bytes(problem.dtype),
                                                  table_threads(problem, tile, hardware, kThreads)),
                                     divisor_by(lines.loads(tile)),
                                     divisor_by(tile.columns * tile.chunk / lines.lanes),
                                     static_cast<int>(lines.pitch(tile))};
  Stub stub = problem.stub("separable.cuh", "Separable", "SeparableArguments", kThreads);
  stub.resident_blocks(0)
      .constant("kLoad", lines.load)
      .constant("kPlaces", lines.places)
      .constant("kLanes", lines.lanes)
      .constant("kInFlight", effort->in_flight)
      .constant("kLinesAtOnce", lines.lines_at_once())
      .flag("kLongSums", is_long_down_and_across(lines.taps));
  return Schedule{
      {Launch(std::move(stub), arguments, block_count(problem, tile), lines.bytes(tile))},
      concat(tile.label(), ", ", effort->in_flight, " loads at once, ", effort->loads_across,
             " across, ", effort->items_per_thread, " each")};
}

}  // namespace

constinit const Planner kSeparable =
    Planner::for_windows<estimate, plan>("separable", {Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda

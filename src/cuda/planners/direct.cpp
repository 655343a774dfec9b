// Plans kernels/direct.cuh.
#include <numeric>

#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

constexpr int kThreads = 128;

using Taps = std::array<Size, 3>;

/// What one thread does. The kernel explains the terms.
struct March {
  int run = 1;
  bool spaced = true;
  bool shares_lines = false;
  int at_once = 1;
  int rows = 1;
  int runs_across = 32;  // The most in a tile.
  int turns = 1;  // Planes, one after another.

  bool operator==(const March&) const = default;
};

/// The taps to compile for: few distinct values, so that new sizes rarely compile anything.
Taps compiled_taps(const Problem& problem) {
  Taps taps = most_taps(problem);
  const Axis& width = problem.axes[kWidth];
  const Size both = std::max(taps[kHeight], taps[kWidth]);
  for (int a = has_depth(problem) ? kDepth : kHeight; a < 3; ++a) {
    if (a == kHeight && problem.axes[a].copies() && problem.batch * problem.planes == 1) continue;
    if (problem.resizes == 0 || a == kDepth) {
      taps[a] = taps[a] == 1 && (a == kDepth || is_sliding(problem)) ? 1 : round_up(taps[a], 2);
    } else if (problem.is_backward() || width.smooths() || width.pools()) {
      taps[a] = round_up(std::max<Size>(both, width.smooths() ? 4 : 2), 2);
    } else {
      taps[a] = width.picks() ? 1 : 2 * width.radius();
    }
  }
  return taps;
}

Verdict judge(const Problem& problem, const Hardware& /*hardware*/) {
  if (problem.family != Family::Resize && problem.family != Family::Average) {
    return Verdict::declined("it runs resizing and averages");
  }
  if (problem.is_fixed_point() && has_depth(problem)) {
    return Verdict::declined("uint8 volumes must be rounded along the depth last");
  }
  if (!fits_32_bits(problem)) return Verdict::declined(kTooLarge);
  const Taps taps = most_taps(problem);
  if (std::ranges::max(taps) > 8 || (has_depth(problem) && taps[0] * taps[1] * taps[2] > 64)) {
    return Verdict::declined("the weights do not fit in registers");
  }
  const bool area = problem.family == Family::Average && problem.resizes != 0;
  if ((area && std::ranges::max(taps) > 4) ||
      (problem.family == Family::Average && taps[kHeight] > 4) ||
      (problem.is_backward() && taps[kDepth] > 2)) {
    return Verdict::capable("such windows load better in 'separable'");
  }
  return Verdict::preferred();
}

/// The channels of one pixel that load as a pack, if they are enough to be a thread's whole run.
int lanes_of(const Arrangement& problem, const Taps& taps) {
  const int lanes = std::min(problem.lanes(), taps[kHeight] > 4 ? 4 : 8);
  return lanes * size_of(problem.dtype) >= 8 && lanes > 1 ? lanes : 1;
}

/// The neighbouring elements of a row that store as a pack.
int widest_store(const Arrangement& problem) {
  return problem.inner > 32 ? 1 : std::min(problem.result_row_pack(), 8);
}

/// Whether marching by source filters fewer lines than marching by result.
bool lines_are_shared(const Problem& problem, const Taps& taps) {
  const bool windows_touch =
      problem.axes[kHeight].smooths() || (is_pooling(problem) && !is_sliding(problem));
  return windows_touch || source_step(problem, kHeight) < 0.75 * static_cast<double>(taps[kHeight]);
}

/// Fitted to timings of some forty marches per benchmark row. Small uint8 rows fit worst.
March default_march(const Arrangement& problem, const Taps& taps, const Hardware& hardware) {
  const int bytes = size_of(problem.dtype);
  const double step = source_step(problem, kHeight);
  const bool enlarges = step < 1 && source_step(problem, kWidth) < 2;
  const bool light = std::ranges::max(taps) <= 2 && taps[kDepth] == 1;
  const bool plenty = problem.result_elements() >= Size{hardware.multiprocessors} * 3072;
  March march{.shares_lines = lines_are_shared(problem, taps)};
  int fewest_rows = 4;
  int most_rows = static_cast<double>(taps[kHeight]) > 1.5 * step ? 32 : 4;
  if (!march.shares_lines) {
    const bool byte_planes = problem.is_fixed_point() && problem.inner == 1;
    march.run = bytes >= 4 ? 1 : bytes == 1 && plenty && !byte_planes ? 4 : 2;
    fewest_rows = most_rows = taps[kHeight] == 1 ? 4 : 2;
    march.at_once = byte_planes ? 1 : most_rows;
  } else if (enlarges) {
    march.spaced = std::ranges::max(taps) > 2 || widest_store(problem) < 4;
    march.run = !march.spaced || (light && bytes == 1) ? 4 : 2;
    march.at_once = !light ? 4 : step < 0.15 && !march.spaced && !is_pooling(problem) ? 2 : 6;
    fewest_rows = 8;
    most_rows = bytes >= 4 && light ? 8 : 16;
  } else {
    march.run = !problem.is_backward() && (bytes < 4 || taps[kDepth] > 1) &&
                        problem.family == Family::Resize
                    ? 2
                    : 1;
    march.at_once = 4;
  }
  if (lanes_of(problem, taps) > 1) {
    march.run = std::min(lanes_of(problem, taps), light ? 8 : 4);
    march.spaced = false;
    march.at_once = march.shares_lines ? 4 : 2;
    if (enlarges && light) most_rows = 8;
  }
  const Size per_thread =
      problem.result_elements() / march.run / (Size{hardware.multiprocessors} * 768);
  march.rows = static_cast<int>(std::clamp<Size>(per_thread / 4 * 4, fewest_rows, most_rows));

  // Narrow tiles need the fewest table entries, but cutting a short row leaves partial sectors to
  // write, and a problem of few rows cannot fill a block with them.
  const Size row = problem.result_size(kWidth) * problem.inner;
  const bool ragged_row = enlarges && march.spaced && row <= Size{kThreads} * march.run;
  const bool few_rows = problem.all_planes() * problem.result_size(kHeight) < Size{4} * march.rows;
  if (ragged_row || few_rows || (march.run == 1 && march.rows >= 16)) march.runs_across = kThreads;
  return march;
}

std::vector<March> other_marches(const Arrangement& problem, const Taps& taps) {
  std::vector<std::pair<int, bool>> runs;
  if (lanes_of(problem, taps) == 1) runs = {{1, true}, {2, true}, {4, true}};
  const int widest = lanes_of(problem, taps) > 1 ? lanes_of(problem, taps) : widest_store(problem);
  for (int run = widest; run >= (lanes_of(problem, taps) > 1 ? std::min(widest, 4) : 2); run /= 2) {
    if (lanes_of(problem, taps) > 1 || source_step(problem, kWidth) < 2)
      runs.emplace_back(run, false);
  }
  const bool shares = lines_are_shared(problem, taps);
  std::vector<March> marches;
  for (const auto& [run, spaced] : runs) {
    for (const int at_once : {1, 2, 4}) {
 if (run * at_once * taps[kWidth] > 64 || (at_once == 1 && shares)) continue;
      for (const int rows : {1, 2, 4, 8, 16, 32}) {
        if (shares ? rows < 4 : rows < at_once || rows > 4 * at_once) continue;
        for (const int across : {32, 128}) {
          for (const int turns : {1, 2, 4, 8}) {
            if (turns == 1 || (turns * 2 <= problem.all_planes() && turns * rows * run <= 512))
              marches.push_back({run, spaced, shares, at_once, rows, across, turns});
          }
        }
      }
    }
  }
  return marches;
}

Size stencil_bytes(const Problem& problem, const Taps& taps, const TileShape& tile) {
  return (1 + tile.rows + tile.columns) * round_up(std::ranges::max(taps) * sum_bytes(problem) + 8, 16);
}

TileShape tile_for(const Arrangement& problem, const Taps& taps, const March& march, Size rows) {
  TileShape tile;
  const Size lanes = lanes_of(problem, taps) > 1 ? march.run : 1;
  const Size most_elements = Size{march.runs_across} * march.run;
  tile.chunk = lanes == 1 && !march.spaced
                   ? problem.inner
                   : even_share(problem.inner / lanes, most_elements / lanes) * lanes;
  const Size least_columns = march.spaced ? 1 : march.run / std::gcd<Size>(march.run, tile.chunk);
  const Size groups = ceil_div(problem.result_size(kWidth), least_columns);
  tile.columns = even_share(groups, most_elements / (tile.chunk * least_columns)) * least_columns;
  tile.set_lines(problem, kThreads / ceil_div<Size>(tile.columns * tile.chunk, march.run) * rows,
                 rows);
  while (stencil_bytes(problem, taps, tile) > kSharedBytes) {
    tile.shrink({1, rows, least_columns, tile.chunk});
  }
  return tile;
}

std::optional<Schedule> plan(const Problem& original, const Hardware& hardware, int variant) {
  Arrangement problem(original);
  problem.with_planes_as_rows();
  const Taps taps = compiled_taps(problem);
  const auto march =
      pick_variant(default_march(problem, taps, hardware),
                   variant > 0 ? other_marches(problem, taps) : std::vector<March>{}, variant);
  if (!march) return std::nullopt;
  const Size rows = even_share(problem.result_size(kHeight), march->rows);
  TileShape tile = tile_for(problem, taps, *march, rows);
 const Size abreast = tile.planes;
 tile.planes = abreast * even_share(ceil_div(problem.all_planes(), abreast), march->turns);
  const DirectArguments arguments{problem.shape(),
                                  tiling_of(problem, tile),
                                  
                                  divisor_by(ceil_div<Size>(tile.columns * tile.chunk, march->run)),
                                  divisor_by(tile.rows / rows),
                                  static_cast<int>(rows), static_cast<int>(abreast)};
  Stub stub = problem.stub("direct.cuh", "Direct", "DirectArguments", kThreads);
  stub.constant("kSliceTaps", taps[kDepth])
      .constant("kRowTaps", taps[kHeight])
      .constant("kColumnTaps", taps[kWidth])
      .constant("kRun", march->run)
      .constant("kLanes", lanes_of(problem, taps) > 1 ? march->run : 1)
      .constant("kAtOnce", march->at_once)
      .flag("kSpaced", march->spaced)
      .flag("kSharesLines", march->shares_lines);
  return Schedule{{Launch(stub, arguments, block_count(problem, tile), stencil_bytes(problem, taps, tile))},
                  concat(march->rows, "x", march->run, march->spaced ? " spaced" : "",
                         " per thread, ", march->at_once, march->shares_lines ? " lines" : " rows",
                         " at once, ", march->runs_across, " across, ", march->turns, " planes")};
}

}  // namespace

constinit const Planner kDirect{"direct", judge, plan};

}  // namespace transom::cuda

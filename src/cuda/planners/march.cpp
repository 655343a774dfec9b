// Lists the ways in which threads of the direct kernel can cover a problem, and estimates their
// times.
#include "cuda/planners/march.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace transom::cuda {
namespace {

using Taps = std::array<Size, 3>;

/// Whether marching by source filters fewer lines than marching by result.
bool lines_are_shared(const WindowProblem& problem, const Taps& taps) {
  const bool windows_touch =
      problem.axes[kHeight].smooths() || (is_pooling(problem) && !is_sliding(problem));
  return windows_touch || source_step(problem, kHeight) < 0.75 * real(taps[kHeight]);
}

/// Forward resizing chooses among few gaits, so that sizes which recur share their kernels.
bool is_common(const WindowProblem& problem, const Taps& taps, const Gait& gait) {
  if (problem.resizes == 0 || problem.is_backward() || gait.lanes > 1) return true;
  const Axis& width = problem.axes[kWidth];
  const bool bytes = size_of(problem.dtype) == 1;
  if (width.smooths() || width.pools()) {
    return gait.spaced && gait.at_once == 2 &&
           (gait.run == 2 || (gait.run == 1 && problem.is_fixed_point()));
  }
  // Pixels cost few registers, and their calls are short: all of a thread's loads go at once.
  if (gait.spaced && bytes && taps[kHeight] == 2 && !gait.shares_lines) {
    return gait.at_once == 2 * gait.run;
  }
  if (gait.spaced) {
    const int narrowest = taps[kHeight] == 1 && size_of(problem.dtype) < 4 ? 2 : 1;
    return (gait.run == narrowest || gait.run == 2 * narrowest) &&
           gait.at_once == (gait.shares_lines || taps[kHeight] == 1 ? 4 : 2);
  }
  const int at_once = taps[kWidth] > 2 || (bytes && gait.run == 4) ? 2 : gait.run == 4 ? 4 : 6;
  return gait.shares_lines && gait.run <= 4 && gait.at_once == at_once;
}

/// Prefetching pays where a march loads little for its length, from rows of several sectors.
bool prefetches(const WindowProblem& problem, bool shares_lines) {
  return shares_lines && !has_depth(problem) && problem.has_dense_rows() && problem.inner <= 32 &&
         source_step(problem, kHeight) < 2.2 &&
         problem.source_size(kWidth) * problem.inner * size_of(problem.dtype) >= 64;
}

/// Channels load as a pack if they are enough to be a thread's whole run.
int packed_lanes(const Arrangement& problem, const Taps& taps) {
  const int lanes = std::min(problem.lanes(), taps[kHeight] > 4 ? 4 : 8);
  return lanes * size_of(problem.dtype) >= 8 ? lanes : 1;
}

/// With at most `rows` rows to a march and `runs` runs to a tile's row, for one turn.
March march_for(const Arrangement& problem, const Taps& taps, const Gait& gait, Size rows,
                Size runs) {
  March march{gait, even_share(problem.result_size(kHeight), rows), 1, {}};
  TileShape& tile = march.tile;
  const Size most_elements = runs * gait.run;
  tile.chunk =
      gait.lanes == 1 && !gait.spaced
          ? problem.inner
          : even_share(problem.inner / gait.lanes, most_elements / gait.lanes) * gait.lanes;
  const Size least_columns = gait.spaced ? 1 : gait.run / std::gcd<Size>(gait.run, tile.chunk);
  const Size groups = ceil_div(problem.result_size(kWidth), least_columns);
  tile.columns = even_share(groups, most_elements / (tile.chunk * least_columns)) * least_columns;
  tile.set_lines(problem, kMarchThreads / march.runs_per_row() * march.rows, march.rows);
  while (stencil_bytes(problem, taps, tile) > kSharedBytes) {
    tile.shrink({1, march.rows, least_columns, tile.chunk});
  }
  march.planes_abreast = tile.planes;
  return march;
}

double microseconds(const Arrangement& problem, const Taps& taps, const March& march,
                    const Hardware& hardware) {
  const Costs& cost = costs();
  const auto& [gait, rows, abreast, tile] = march;
  const Size bytes = size_of(problem.dtype);
  const Size places = gait.run / gait.lanes;
  const Size stores = gait.spaced ? places : 1;
  const Size warps = ceil_div<Size>(march.runs_per_row() * tile.rows / rows * abreast, 32);
  const auto reach =
      static_cast<Size>(std::ceil(real(rows - 1) * source_step(problem, kHeight))) + taps[kHeight];
  const Size batches = ceil_div<Size>(gait.shares_lines ? reach : rows, gait.at_once);
  const Size batch = gait.at_once * (gait.shares_lines ? 1 : taps[kHeight]) * taps[kDepth];
  const double lines = real(batches * batch);
  const double loads = lines * real(places * taps[kWidth]);
  const double turns = real(march.turns());
  const double step = source_step(problem, kWidth);
  const double tile_bytes = real(tile.columns * tile.chunk * bytes);
  const double prefetches =
      gait.prefetches ? real(ceil_div(reach, march.runs_per_row())) * (tile_bytes * step / 128 + 1)
                      : 0;
  const bool costly_weights = problem.is_backward() || problem.axes[kWidth].smooths();
  const double entry =
      real(std::ranges::max(taps)) * (costly_weights ? cost.direct_costly_weight : 1);

  const double instructions =
      cost.direct_setup + cost.direct_per_place * real(places) +
      turns * (cost.direct_per_prefetch * prefetches + cost.direct_per_turn +
               cost.direct_per_line * lines +
               loads * (cost.direct_per_load + cost.direct_per_lane * gait.lanes) +
               real(rows) *
                   (cost.direct_per_row + cost.direct_per_row_tap * real(gait.run * taps[kHeight]) +
                    cost.direct_per_store * real(stores)));
  const double life =
      cost.direct_life +
      cost.direct_life_per_weight * entry *
          real(ceil_div<Size>(tile.rows + tile.columns, kMarchThreads)) +
      cost.direct_life_per_batch * turns *
          (1 + real(batches - 1) * (gait.prefetches ? cost.direct_prefetched_batch : 1)) +
      cost.direct_life_per_instruction * instructions;
  const Size held = batch * places * taps[kWidth] * ceil_div<Size>(gait.lanes * bytes, 4) +
                    2 * places * taps[kWidth] + gait.run * (taps[kHeight] + gait.at_once);
  // A warp covers this many pieces of rows, of this many cache lines each.
  const double pieces = std::max(32 / real(march.runs_per_row()), 1.0);
  const double length =
      real(std::min<Size>(march.runs_per_row(), 32) * (gait.spaced ? 1 : gait.run) * bytes) / 128;
  const bool whole_sectors = problem.result_size(kWidth) * problem.inner * bytes % 32 == 0 &&
                             tile.columns * tile.chunk * bytes % 32 == 0;
  const double wavefronts =
      pieces * (cost.direct_l1_per_load * loads * (length * (gait.lanes == 1 ? step : 1) + 1) +
                real(rows * stores) * (cost.direct_l1_per_store * (length + 1) +
                                       (whole_sectors ? 0 : cost.direct_l1_per_partial_store)));
  // Where tiles cut a row, its sectors may be written in two parts.
  const double written =
      real(problem.result_elements()) / real(problem.source_elements() + problem.result_elements());
  const bool cuts = tile.columns < problem.result_size(kWidth) || tile.chunk < problem.inner;
  const double waste =
      cuts ? (cost.direct_waste + (whole_sectors ? 0 : cost.direct_waste_if_partial * written)) *
                 32 / tile_bytes
           : 0;
  const double blocks = real(block_count(problem, tile));
  const double each = blocks / hardware.multiprocessors;

  const double memory = memory_microseconds(problem, hardware) * (1 + waste);
  const double weights = cost.direct_per_weight * entry * real(tile.rows + tile.columns) / 32;
  const double issue = each * (real(warps) * instructions + weights) / cost.direct_instruction_rate;
  const double l1 = each * real(warps) * turns * wavefronts / cost.l1_line_rate;
  const double l2 = each * real(warps) * turns * lines * step * real(gait.run * bytes) *
                    cost.direct_l2_per_byte / cost.l2_sector_rate;
  const double starts = blocks / cost.block_rate;
  const double registers = cost.direct_registers + cost.direct_registers_per_word * real(held);
  const double latency = each * life * std::clamp(registers, 32.0, 255.0) / 512;
  return soft_maximum({memory, issue, l1, l2, starts, latency}) + cost.direct_tail * life;
}

/// Those that are worth ranking.
std::vector<Gait> gaits_for(const Arrangement& problem, const Taps& taps) {
  const bool shares = lines_are_shared(problem, taps);
  std::vector<Gait> gaits;
  const auto add = [&](int run, int lanes, bool spaced) {
    for (const int at_once : {1, 2, 4, 6}) {
      const Gait gait{run, lanes, spaced, shares, at_once, prefetches(problem, shares)};
      const Size loads = Size{run} * at_once * taps[kWidth];
      const bool fits = at_once == (shares ? 2 : 1) || loads <= (at_once == 6 ? 48 : 64);
      if (fits && at_once != (shares ? 1 : 6) && is_common(problem, taps, gait))
        gaits.push_back(gait);
    }
  };
  if (const int lanes = packed_lanes(problem, taps); lanes > 1) {
    for (int run = lanes; run >= std::min(lanes, 4); run /= 2) add(run, run, false);
    return gaits;
  }
  for (const int run : {1, 2, 4}) add(run, 1, true);
  const int widest =
      problem.inner > 32 || source_step(problem, kWidth) >= 2 ? 1 : problem.result_row_pack();
  for (int run = std::min(widest, taps[kWidth] > 4 ? 4 : 8); run >= 2; run /= 2) add(run, 1, false);
  return gaits;
}

Gait flexible_gait(const Arrangement& problem, const Taps& taps) {
  const bool shares = lines_are_shared(problem, taps);
  const int lanes = packed_lanes(problem, taps);
  const Size loads_per_line = taps[kDepth] * taps[kWidth];
  const int places = lanes > 1 || loads_per_line > 4 ? 1 : 2;
  // Twice the least, unless that would hold many registers.
  const Size doubled_loads = places * loads_per_line * (shares ? 4 : 2 * taps[kHeight]);
  const int at_once = (shares ? 2 : 1) * (doubled_loads <= (lanes > 1 ? 8 : 16) ? 2 : 1);
  return {places * lanes, lanes, lanes == 1, shares, at_once, prefetches(problem, shares)};
}

}  // namespace

Size stencil_bytes(const WindowProblem& problem, const Taps& taps, const TileShape& tile) {
  return (1 + tile.rows + tile.columns) *
         round_up(std::ranges::max(taps) * sum_bytes(problem.dtype) + 8, 16);
}

std::vector<March> best_marches(const Arrangement& problem, const Taps& taps,
                                const Hardware& hardware, std::size_t count) {
  Cheapest<March> cheapest(count);
  for (const Gait& gait : gaits_for(problem, taps)) {
    const Size fewest = gait.shares_lines ? 4 : gait.at_once;
    for (Size rows = fewest; rows <= (gait.shares_lines ? 32 : 4 * fewest); rows *= 2) {
      for (const Size runs : {32, kMarchThreads}) {
        March march = march_for(problem, taps, gait, rows, runs);
        const Size groups = ceil_div(problem.all_planes(), march.planes_abreast);
        for (Size turns = 1; turns <= std::min<Size>(groups, 8) && turns * rows * gait.run <= 512;
             turns *= 2) {
          march.tile.planes = march.planes_abreast * even_share(groups, turns);
          cheapest.offer(march, microseconds(problem, taps, march, hardware));
        }
      }
    }
  }
  return cheapest.choices();
}

March flexible_march(const Arrangement& problem, const Taps& taps, const Hardware& hardware) {
  const Gait gait = flexible_gait(problem, taps);
  // A thread takes as many rows as leave enough threads to fill the device.
  const Size spare = problem.result_elements() / gait.run / (Size{hardware.multiprocessors} * 1024);
  const Size fewest = gait.shares_lines ? 4 : gait.at_once;
  const Size share = std::clamp<Size>(power_of_two_above(spare + 1) / 2, fewest, 32);
  const Size rows = gait.shares_lines ? share : std::min(share, 4 * fewest);
  const auto march_of = [&](Size runs) {
    March march = march_for(problem, taps, gait, rows, runs);
    march.tile.planes *= even_share(ceil_div(problem.all_planes(), march.planes_abreast),
                                    std::min<Size>(share / march.rows, 8));
    return march;
  };
  return std::ranges::min(
      std::array{march_of(32), march_of(kMarchThreads)}, {},
      [&](const March& march) { return microseconds(problem, taps, march, hardware); });
}

}  // namespace transom::cuda

// Chooses the channels, planes or band of a tile, and gives its threads whole lines where it can.
#include "cuda/planners/plane_division.hpp"

#include "core/axis_table.hpp"
#include "cuda/planners/tiling.hpp"

namespace transom::cuda {
namespace {

/// Two blocks fit on a multiprocessor, so that one can work while the other waits for memory.
Size most_bytes(const Hardware& hardware) {
  return std::max(hardware.most_shared_bytes / 2 - 512, kSharedBytes);
}

Size bytes_of(const PlanePasses& passes, const PlaneTileShape& tile) {
  return PlaneMemory(passes, tile).bytes();
}

Size tile_count(const Arrangement& problem, const PlaneTileShape& tile) {
  return ceil_div(problem.all_planes(), tile.planes) * (problem.inner / tile.chunk);
}

/// Bands are whole runs, which then start where they do on a whole plane and sum in the same order.
Size least_band(const PlanePasses& passes) {
  return passes.band_pass ? std::max<Size>(passes.run_length(*passes.band_pass), 1) : 0;
}

bool can_pair(const PlanePasses& passes, const Hardware& hardware) {
  const Arrangement& problem = passes.problem;
  Size places = 0;  // A pair has 16 bits for each.
  for (int a = 0; a < 3 && problem.has_indices(); ++a) {
    places += (problem.axes[a].in + problem.axes[a].taps) * core::label_radix(problem, a);
  }
  return passes.method == PlaneMethod::Pooling && problem.reduction == Reduction::Max &&
         size_of(problem.dtype) == 2 && places <= 0xffff && hardware.architecture >= 90;
}

class TileChooser {
 public:
  TileChooser(const PlanePasses& passes, const PlaneEffort& effort, bool fitted,
              const Hardware& hardware)
      : passes_(passes),
        problem_(passes.problem),
        effort_(effort),
        hardware_(hardware),
        pairs_(fitted && can_pair(passes, hardware)),
        wanted_tiles_(Size{hardware.multiprocessors} * 4) {}

  [[nodiscard]] PlaneTileShape choose() const {
    for (Size chunk = least_chunk();; --chunk) {
      if (problem_.inner % chunk != 0) continue;
      const PlaneTileShape whole = of_chunk(chunk);
      const Size bytes = bytes_of(passes_, whole);
      const bool fits =
          bytes <= (repays_lone_block() ? hardware_.most_shared_bytes : most_bytes(hardware_));
      const bool is_few = tile_count(problem_, whole) < hardware_.multiprocessors &&
                          bytes > effort_.band_kilobytes << 10;
      if (fits && !is_few) return enlarged(whole);
      if (const auto band = band_of(whole)) return *band;
      if (fits || chunk == 1) return whole;
    }
  }

 private:
  static constexpr Size kLongestChunk = 256;

  [[nodiscard]] PlaneTileShape of_chunk(Size chunk) const {
    return {1, chunk, pairs_ && chunk % 2 == 0 ? Pairing::Channels : Pairing::None};
  }

  /// Bands of large windows would be mostly rim.
  [[nodiscard]] bool repays_lone_block() const {
    return pairs_ && problem_.inner > 1 && overlap(problem_.axes[kHeight]) >= 8;
  }

  /// Less than a sector of each pixel would waste most of the memory's speed.
  [[nodiscard]] Size least_chunk() const {
    const Size sector = std::min<Size>(32 / size_of(problem_.dtype), problem_.inner);
    for (Size chunk = sector; chunk <= kLongestChunk; ++chunk) {
      if (problem_.inner % chunk == 0) return chunk;
    }
    return sector;
  }

  /// With more channels, and once it has them all, with more planes.
  [[nodiscard]] PlaneTileShape enlarged(PlaneTileShape tile) const {
    const Size wanted_bytes = effort_.kilobytes << 10;
    const Size least = tile.chunk;
    for (Size chunk = 2 * least; chunk <= std::min(problem_.inner, kLongestChunk); chunk += least) {
      if (problem_.inner % chunk != 0) continue;
      const PlaneTileShape wider = of_chunk(chunk);
      if (bytes_of(passes_, wider) > wanted_bytes || tile_count(problem_, wider) < wanted_tiles_)
        break;
      tile = wider;
    }
    if (tile.chunk < problem_.inner) return tile;
    const PlaneTileShape pair{2, tile.chunk, Pairing::Planes};
    if (pairs_ && tile.pairing == Pairing::None && problem_.all_planes() >= wanted_tiles_ &&
        bytes_of(passes_, pair) <= most_bytes(hardware_) * 3 / 4) {
      tile = pair;
    }
    const Size first = bytes_of(passes_, tile);
    const Size eight_more = bytes_of(passes_, {9 * tile.planes, tile.chunk, tile.pairing}) - first;
    const Size fitting =
        1 + (8 * (wanted_bytes - first) + eight_more / 2) / std::max<Size>(eight_more, 16);
    const Size step = tile.planes;
    tile.planes *= std::max<Size>(std::min(fitting, tile_count(problem_, tile) / wanted_tiles_), 1);
    // The estimate rounds up, which can pass all that an older GPU has.
    while (tile.planes > step && bytes_of(passes_, tile) > hardware_.most_shared_bytes) {
      tile.planes -= step;
    }
    return tile;
  }

  [[nodiscard]] std::optional<PlaneTileShape> band_of(PlaneTileShape tile) const {
    if (!passes_.band_pass) return std::nullopt;
    const int a = passes_.order[*passes_.band_pass];
    const Size unit = least_band(passes_);
    const Size units = ceil_div(problem_.result_size(a), unit);
    const auto of_units = [&](Size count) {
      tile.band = count * unit;
      return tile;
    };
    if (units == 1 || bytes_of(passes_, of_units(1)) > most_bytes(hardware_)) return std::nullopt;
    // Only a scatter's first pass sees the rim.
    const double most_rim = passes_.method == PlaneMethod::Scatter ? 2.5 : 1.3;
    Size count = 1;
    while (count < units - 1) {
      const bool has_thin_rim = real(source_span(problem_, a, count * unit)) <=
                                most_rim * real(count * unit) * source_step(problem_, a);
      const Size next = std::min(count + ceil_div<Size>(count, 4), units - 1);
      const Size bytes = bytes_of(passes_, of_units(next));
      const Size tiles = tile_count(problem_, tile) * ceil_div(units, next);
      const bool is_large = bytes > effort_.band_kilobytes << 10 || tiles < wanted_tiles_;
      if (bytes > most_bytes(hardware_) || (has_thin_rim && is_large)) break;
      count = next;
    }
    return of_units(even_share(units, count));
  }

  const PlanePasses& passes_;
  const Arrangement& problem_;
  const PlaneEffort& effort_;
  const Hardware& hardware_;
  bool pairs_;
  Size wanted_tiles_;
};

PassWork runs_for(const PlanePasses& passes, int pass, Size lines, Size positions, Size pieces,
                  bool fitted) {
  constexpr Size kMostTapsRead = 96;
  const Axis& axis = passes.axis(pass);
  PassWork work{1, passes.run_length(pass), 0, lines};
  // The length decides the order of a sum.
  if (fitted && passes.problem.reduction == Reduction::Max) {
    work.length = std::min(work.length, axis.out);
  }
  pieces = std::max(pieces, ceil_div(positions * axis.stride, kMostTapsRead));
  if (fitted) work.count = ceil_div(ceil_div(positions, work.length), pieces);
  work.share = work.count * work.length;
  work.pieces = ceil_div(positions, work.share);
  work.is_whole =
      fitted && work.pieces == 1 && positions == axis.out && axis.taps <= kLongestUnrolledCore;
  return work;
}

/// For `positions` results on each of so many lines.
PassWork work_for(const PlanePasses& passes, int pass, Size lines, Size positions, Size threads,
                  bool fitted) {
  const int a = passes.order[pass];
  const bool has_runs = passes.run_length(pass) > 0;
  const bool is_short = passes.can_unroll(a) || (has_runs && positions <= 64);
  // A whole line takes half the instructions, which is worth many idle threads.
  const bool is_whole = fitted && is_short && positions == passes.problem.result_size(a) &&
                        lines * 5 >= threads && lines >= 20;
  const Size pieces = is_whole ? 1 : std::max<Size>(threads / lines, 1);
  if (has_runs) return runs_for(passes, pass, lines, positions, pieces, fitted);
  if (is_whole) return {1, 0, positions, lines, 1, true};
  if (passes.method == PlaneMethod::Scatter) {
    // A thread also reads the windows that reach into its share from the one before.
    const Size least = std::max<Size>(passes.axis(pass).taps / 2, 4);
    const Size share = even_share(positions, std::max(ceil_div(positions, pieces), least));
    return {1, 0, share, lines, ceil_div(positions, share)};
  }
  const Size room = std::min(lines / 6, lines * positions / threads);
  const Size count = fitted ? std::clamp<Size>(room, 1, 4) : 2;
  const Size groups = ceil_div(lines, count);
  return {count, 0, 0, groups, std::clamp<Size>(threads / groups, 1, positions)};
}

}  // namespace

bool has_room(const PlanePasses& passes, const Hardware& hardware) {
  const PlaneTileShape band{.band = least_band(passes)};
  return bytes_of(passes, {}) <= most_bytes(hardware) ||
         (band_count(passes, band) > 1 && bytes_of(passes, band) <= most_bytes(hardware));
}

PlaneDivision::PlaneDivision(const PlanePasses& passes, const PlaneEffort& effort, bool fitted,
                             const Hardware& hardware)
    : tile(TileChooser(passes, effort, fitted, hardware).choose()),
      memory(passes, tile),
      layout(memory.layout()),
      tiles(tile_count(passes.problem, tile)) {
  const Size wanted = memory.bytes() / effort.bytes_per_thread;
  const Size rough = fitted ? std::clamp<Size>(wanted, 64, 640)
                            : round_up(std::clamp<Size>(wanted, 128, kMostFlexibleThreads), 32);
  for (int at = 0; at < passes.count; ++at) {
    PlanePass& pass = layout.passes[at];
    const bool is_banded = tile.band > 0 && at == passes.band_pass;
    const Size positions = is_banded ? tile.band : pass.results.last;
    const PassWork& work = works[at] = work_for(passes, at, pass.lines, positions, rough, fitted);
    pass.groups = divisor_by(work.groups);
    pass.pieces = static_cast<int>(work.pieces);
    pass.share = static_cast<int>(work.share);
    if (!is_banded && work.length > 0) {
      const int last_origin =
          (pass.pieces - 1) * pass.share * pass.axis.stride - pass.axis.pad_before;
      pass.certain = pass.axis.in - last_origin;
    }
    threads = std::max(threads, even_share(work.groups * work.pieces, rough * 3 / 2));
  }
  threads = fitted ? round_up(std::max(threads, rough / 2), 32) : rough;
}

std::string PlaneDivision::label() const {
  std::string text =
      concat(tile.planes, "x", tile.chunk, " planes",
             tile.band > 0 ? concat(" in bands of ", tile.band) : "", ", ", threads, " threads");
  for (const PlanePass& pass : layout.passes) {
    if (pass.lines > 0) text += concat(", ", pass.groups.value, "x", pass.pieces);
  }
  return text;
}

}  // namespace transom::cuda

// Plans kernels/strip.cuh and kernels/strip_gradient.cuh.
#include <numeric>

#include "cuda/planners/arrangement.hpp"

namespace transom::cuda {
namespace {

// Bounds on the unrolled code, which keep a compile under a second and the tile in registers.
constexpr Size kMostTapsPerAxis = 32;
constexpr Size kMostLoaded = 640;
constexpr Size kMostAdditions = 1200;
constexpr Size kMostSums = 64;

constexpr int kThreads = 128;

/// What one thread owns: outputs forward, and inputs backward.
struct Strip {
  std::array<Size, 3> tile{1, 1, 1};
  int lanes = 1;
  

  bool operator==(const Strip&) const = default;
  [[nodiscard]] Size results() const { return tile[0] * tile[1] * tile[2] * lanes; }
};

/// Spacing a thread's outputs this far apart makes dilated windows share taps as plain ones do.
Size pitch_of(const Problem& problem, int a, Size tile) {
  const Axis& axis = problem.axes[a];
  if (a == kWidth || tile == 1 || problem.is_backward()) return 1;
  return axis.dilation / std::gcd(axis.stride, axis.dilation);
}

/// The source positions along an axis that a thread's code goes through.
Size points_of(const Problem& problem, int a, Size tile) {
  const Axis& axis = problem.axes[a];
  if (problem.is_backward()) return ceil_div(tile - 1 + axis.span(), axis.stride);
  if (tile == 1) return axis.taps;
  const Size hop = pitch_of(problem, a, tile) * axis.stride;
  return ((tile - 1) * hop + axis.span() - 1) / std::gcd(hop, axis.dilation) + 1;
}

Size loaded_by(const Problem& problem, const Strip& strip) {
  Size loaded = strip.lanes;
  for (int a = 0; a < 3; ++a) {
    loaded = core::saturating_product(loaded, points_of(problem, a, strip.tile[a]));
  }
  return loaded;
}

bool fits(const Problem& problem, const Strip& strip) {
  const bool paired = problem.family == Family::Max && !problem.is_backward() &&
                      size_of(problem.dtype) == 2 && strip.lanes > 1;
  const Size registers = strip.results() * sum_bytes(problem) / (paired ? 8 : 4);
  if (registers > kMostSums || loaded_by(problem, strip) > kMostLoaded * (paired ? 2 : 1)) {
    return false;
  }
  return !problem.is_backward() ||
         static_cast<double>(strip.results()) * overlap(problem) <= kMostAdditions;
}

/// A gradient's tile is a whole number of strides.
Strip smallest_strip(const Problem& problem) {
  Strip strip;
  for (int a = 0; problem.is_backward() && a < 3; ++a) strip.tile[a] = problem.axes[a].stride;
  return strip;
}

Size strips_along(const Problem& problem, int a, Size tile) {
  const Size pitch = pitch_of(problem, a, tile);
  return ceil_div(problem.result_size(a), tile * pitch) * pitch;
}

Size thread_count(const Arrangement& problem, const Strip& strip) {
  Size count = problem.all_planes() * problem.inner / strip.lanes;
  for (int a = 0; a < 3; ++a) count *= strips_along(problem, a, strip.tile[a]);
  return count;
}

/// How many columns move in one load, and in one store.
std::pair<Size, Size> column_packs(const Arrangement& problem, const Strip& strip) {
  if (problem.inner > 1) return {1, 1};
  const Axis& axis = problem.axes[kWidth];
  const Size tile = strip.tile[kWidth];
  const Size advance = problem.is_backward() ? tile / axis.stride : tile * axis.stride;
  const bool sparse = axis.dilation > 4 || (axis.dilation > 1 && tile == 1);
  return {sparse ? 1 : std::gcd<Size>(problem.source_row_pack(), advance),
          std::gcd<Size>(problem.result_row_pack(), tile)};
}

std::vector<Strip> other_strips(const Arrangement& problem) {
  const Strip unit = smallest_strip(problem);
  const auto sizes = [&](int a, Size most) {
    std::vector<Size> found;
    for (Size tile = unit.tile[a];
         found.empty() || (tile <= most && tile < 2 * problem.result_size(a)); tile *= 2) {
      const Size steps = ceil_div(problem.result_size(a), unit.tile[a]);
      const bool packs = a == kWidth && problem.inner == 1;
      found.push_back(packs || steps > 32 ? tile : even_share(steps, tile / unit.tile[a]) * unit.tile[a]);
    }
    return found;
  };
  const bool planar = problem.inner == 1;
  std::vector<Strip> strips;
  for (const int lanes : {problem.lanes(), std::max(problem.lanes() / 2, 1)}) {
    for (const Size depth : sizes(kDepth, overlap(problem.axes[kDepth]) > 1 ? 4 : 1)) {
      for (const Size height : sizes(kHeight, 16)) {
        for (const Size width : sizes(kWidth, planar ? 32 / sum_bytes(problem) : problem.lanes() == 1 ? 8 : 4)) {
          const Strip strip{{depth, height, width}, lanes};
          if (fits(problem, strip) && (strip.results() <= 32 || overlap(problem) > 4))
            strips.push_back(strip);
        }
      }
    }
  }
  return strips;
}

/// How many of a thread's results along an axis share each source position that it loads.
double sharing(const Axis& axis) {
  const Size hop = axis.stride / std::gcd(axis.stride, axis.dilation);
  return static_cast<double>(axis.taps) / static_cast<double>(hop);
}

/// Planar threads do best with one pack's worth of input columns, loaded forward and stored
/// backward.
Size planar_columns(const Arrangement& problem) {
  const Axis& axis = problem.axes[kWidth];
  const Size pack = problem.is_backward() ? problem.result_row_pack() : problem.source_row_pack();
  if (problem.is_backward()) return pack % axis.stride == 0 ? pack : axis.stride;
  if (pack == 1 && problem.index_form != Indices::Flat && axis.dilation == 1) {
    return overlap(axis) >= 8 ? 4 : overlap(axis) >= 4 ? 2 : 1;
  }
  // Neighbouring dilated windows share few taps, so there a thread's registers go to more rows.
  const Size useful = axis.dilation > 2 && axis.stride < 4 ? std::max<Size>(pack / 2, 1) : pack;
  const Size columns = useful % axis.stride == 0 ? useful / axis.stride : 1;
  // A warp's stores leave gaps in their sectors unless each thread's are one pack.
  if (problem.index_form != Indices::Flat)
    return std::min(columns, Size{2} * problem.result_row_pack());
  return std::min<Size>({columns, problem.result_row_pack(), overlap(axis) >= 3 ? 4 : 2});
}

/// Small tiles keep the most loads in flight, so a tile grows only to share taps or to move 32
/// bytes. The rules are fitted to timings of the benchmark's rows, few of them dilated.
Strip default_strip(const Arrangement& problem, const Hardware& hardware) {
  const Strip unit = smallest_strip(problem);
  Strip strip = unit;
  const auto grow = [&](int a) {
    Strip grown = strip;
    grown.tile[a] *= 2;
    const Size covered = strips_along(problem, a, grown.tile[a]) * grown.tile[a];
    const bool helps = fits(problem, grown) && covered * 6 <= problem.result_size(a) * 7 &&
                       thread_count(problem, grown) >=
                           hardware.multiprocessors * (sharing(problem.axes[a]) >= 4 ? 256 : 384);
    if (helps) strip = grown;
    return helps;
  };
  const auto grow_to = [&](int a, double size) {
    while (static_cast<double>(2 * strip.tile[a]) <= size && grow(a)) {
    }
  };
  const auto& [depth, height, width] = problem.axes;
  const bool busy = problem.is_backward()
                        ? overlap(problem) > 1 || problem.window_taps() > 8
                        : problem.window_taps() > 9 ||
                              (overlap(problem) > 4 &&
                               (problem.has_indices() || problem.family == Family::Average));
  strip.lanes = std::min(problem.lanes(), busy ? 4 : 8);
  while (!fits(problem, strip)) strip.lanes /= 2;

  const auto steps = [&](int a) { return static_cast<double>(unit.tile[a]); };
  if (problem.inner == 1) {
    grow_to(kWidth, static_cast<double>(planar_columns(problem)));
  } else if (overlap(width) > 2) {
    grow_to(kWidth, 2 * steps(kWidth));
  }
  const bool flat = overlap(height) == 1;
  if (overlap(depth) > 2) grow_to(kDepth, (flat ? 4 : 2) * steps(kDepth));
  const double most_rows = overlap(depth) > 2                           ? 2
                           : problem.has_indices() || problem.inner > 1 ? 4
                                                                        : 8;
  const double rows = 2 * (sharing(height) - 1) + (problem.inner > 1 ? 1 : 0);
  grow_to(kHeight, std::min(rows, most_rows) * steps(kHeight));

  const double bytes_per_result =
      static_cast<double>(problem.source_elements() + problem.result_elements()) /
          static_cast<double>(problem.result_elements()) * size_of(problem.dtype) +
      (problem.index_form == Indices::Flat ? 8 : 0);
  while (static_cast<double>(strip.results()) * bytes_per_result < 32 && grow(kHeight)) {
  }
  return strip;
}

Verdict forward_preference(const Problem& problem, const Hardware& hardware) {
  const Size taps = problem.window_taps();
  const Size row_taps = problem.axes[kWidth].taps;
  const bool long_rows = problem.inner == 1 && row_taps > 12 && overlap(problem) <= 4;
  if (taps >= 32 && (long_rows || (has_few_outputs(problem, hardware) && overlap(problem) <= 64))) {
    return Verdict::capable("a team of threads reads such windows better");
  }
  // Maxima share work between windows and sums do not, so sums give way earlier.
  const bool large =
      taps > (problem.family == Family::Max || has_depth(problem) ? 64 : 63) || row_taps >= 24;
  if (large && overlap(problem) > 4 && !is_dilated(problem)) {
    return Verdict::capable("its cost grows with large windows that overlap");
  }
  return Verdict::preferred();
}

Verdict backward_preference(const Problem& problem) {
  if (overlap(problem) > (problem.family == Family::Max ? 50 : 100)) {
    return Verdict::capable("its cost grows with windows that overlap this much");
  }
  const Arrangement arranged(problem);
  const Size stride = problem.axes[kWidth].stride;
  const bool stores_well =
      arranged.lanes() > 1
          ? problem.window_taps() <= 16
          : stride <= 2 || (problem.inner == 1 && arranged.result_row_pack() % stride == 0);
  if (overlap(problem) == 1 && !stores_well) {
    return Verdict::capable("its stores would be scattered at this stride");
  }
  return Verdict::preferred();
}

/// Where the last tile along an axis starts, and how far it then reaches past the source's end.
std::pair<Size, Size> last_tile(const Problem& problem, int a, Size tile, Size load_columns) {
  const Axis& axis = problem.axes[a];
  const Size start = problem.result_size(a) - tile * pitch_of(problem, a, tile);
  const Size source = problem.is_backward() ? start / axis.stride : start * axis.stride;
  if (start < 0 || (problem.is_backward() && start % axis.stride != 0) ||
      (a == kWidth && source % load_columns != 0)) {
    return {0, kRaggedEnd};
  }
  const Size reach = problem.is_backward()
                         ? (axis.in - 1 + axis.pad_before) / axis.stride + 1
                         : (axis.out - 1) * axis.stride - axis.pad_before + axis.span();
  return {start, std::max<Size>(reach - problem.source_size(a), 0)};
}

std::optional<Schedule> plan(const Problem& original, const Hardware& hardware, int variant) {
  Arrangement problem(original);
  problem.with_planes_as_rows();
  const auto strip =
      pick_variant(default_strip(problem, hardware),
                   variant > 0 ? other_strips(problem) : std::vector<Strip>{}, variant);
  if (!strip) return std::nullopt;
  const auto& [tile, lanes] = *strip;
  const auto [load_columns, store_columns] = column_packs(problem, *strip);

  Stub stub = problem.is_backward()
                  ? problem.stub("strip_gradient.cuh", "StripGradient", "StripArguments", kThreads)
                  : problem.stub("strip.cuh", "Strip", "StripArguments", kThreads);
  stub.constant("kLanes", lanes)
      .constant("kLoadColumns", load_columns)
      .constant("kStoreColumns", store_columns)
      .flag("kOverlaps", overlap(problem) > 1);
  StripArguments arguments{problem.shape(), {}, {}};
  std::array<Size, 3> along{};
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem.axes[a];
    const auto [start, overhang] = last_tile(problem, a, tile[a], load_columns);
    stub.alias(std::array{"Depth", "Height", "Width"}[a],
               concat("Slide<", axis.taps, ", ", axis.stride, ", ", axis.dilation, ", ",
                      axis.pad_before, ", ", tile[a], ", ", pitch_of(problem, a, tile[a]), ", ",
                      overhang, ">"));
    arguments.last_start[a] = static_cast<int>(start);
    along[a] = strips_along(problem, a, tile[a]);
  }
  arguments.items = problem.items(along, lanes);
  return Schedule{{Launch(stub, arguments, ceil_div(arguments.items.count, kThreads))},
                  concat(tile[0], "x", tile[1], "x", tile[2], "x", lanes, " per thread")};
}

template <Pass kPass>
Verdict judge(const Problem& problem, const Hardware& hardware) {
  if (problem.pass != kPass || !is_sliding(problem)) {
    return Verdict::declined(kPass == Pass::Forward
                                 ? "it runs forward pooling with equal windows"
                                 : "it runs gradients of pooling with equal windows");
  }
  if (!fits_32_bits(problem)) return Verdict::declined(kTooLarge);
  const bool long_axis = std::ranges::any_of(problem.axes, [](const Axis& axis) {
    return axis.taps > kMostTapsPerAxis || axis.span() > 1024 || axis.stride > 1024;
  });
  if (long_axis || !fits(problem, smallest_strip(problem))) {
    return Verdict::declined("the window or its stride does not fit in registers");
  }
  if (std::ranges::any_of(problem.axes, [](const Axis& axis) { return axis.dilation > axis.in; })) {
    return Verdict::declined("a window could step over the whole input");
  }
  return kPass == Pass::Forward ? forward_preference(problem, hardware)
                                : backward_preference(problem);
}

}  // namespace

constinit const Planner kStrip{"strip", judge<Pass::Forward>, plan};
constinit const Planner kStripGradient{"strip_gradient", judge<Pass::Backward>, plan};

}  // namespace transom::cuda

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "core/check.hpp"
#include "cpu/box.hpp"
#include "cpu/huge_pages.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/pooling/windows.hpp"
#include "cpu/tiling.hpp"

namespace transom::cpu {
namespace {

using core::Problem;
using core::Verdict;
using std::int64_t;

// Elements that a tile reads: enough to dwarf the cost of starting one.
constexpr int64_t kTileCost = 1 << 16;
// Up to this many reads of each input, one pass beats folding an axis at a time.
constexpr double kMostOverlap = 9;

/// Rows and sheets that are only copied are as good as wide pixels.
Problem with_widest_pixels(Problem problem) {
  for (int axis = core::kWidth; axis > core::kDepth; --axis) {
    const auto follows = [&](const core::Strides& strides) {
      return strides.axis[axis] == problem.inner && strides.inner == 1;
    };
    if (!problem.axes[axis].copies() || problem.index_form == Indices::Flat ||
        problem.divisor_override != 0 || !follows(problem.source) || !follows(problem.result) ||
        (problem.has_indices() && !follows(problem.indices))) {
      break;
    }
    problem.inner *= problem.axes[axis].in;
    problem.axes[axis].in = problem.axes[axis].out = 1;
  }
  return problem;
}

class Pixelwise final : public core::Program {
 public:
  explicit Pixelwise(const Problem& problem)
      : problem_(with_widest_pixels(problem)),
        sizes_(result_sizes(problem_)),
        tile_(sizes_),
        shapes_({windows_of(problem_, 0), windows_of(problem_, 1), windows_of(problem_, 2)},
                problem_.source.axis),
        ahead_(is_worth_fetching_ahead(problem) ? kFetchAheadBytes : 0) {
    int64_t room = std::max<int64_t>(kTileCost / problem_.window_taps() / sizes_[kChannel], 1);
    for (const int dim : {kX, kY, kZ, kPlane}) {
      tile_[dim] = core::ceil_div(sizes_[dim], core::ceil_div(sizes_[dim], room));
      room = std::max<int64_t>(room / sizes_[dim], 1);
    }
  }

  void run(const Buffers& buffers, const Context& context) const override {
    advise_huge_pages(problem_, buffers);
    const int64_t cost = problem_.result_elements() * (problem_.window_taps() + 1);
    const Tiling tiling(problem_.batch, sizes_, tile_, threads_for(context, cost));
    share(context, tiling.count(), cost, [&](int64_t first, int64_t last) {
      for (int64_t at = first; at < last; ++at) {
        pool(tiling.region(at), operands_of(problem_, buffers, tiling.item(at)));
      }
    });
  }

  [[nodiscard]] std::string describe() const override {
    return core::concat("tiles of ", Dims(tile_.data(), tile_.data() + kDimCount));
  }

 private:
  /// Moves a cut through the pixels back, to leave whole vectors before it and one or more after.
  [[nodiscard]] int64_t channel_cut(int64_t at) const {
    const int64_t lanes = float_lanes();
    return at == sizes_[kChannel] ? at : std::min(at, sizes_[kChannel] - lanes) / lanes * lanes;
  }

  void pool(Region tile, const Operands& operands) const {
    const int64_t end = channel_cut(tile.first[kChannel] + tile.size[kChannel]);
    tile.first[kChannel] = channel_cut(tile.first[kChannel]);
    if (end == tile.first[kChannel]) return;
    const auto loop = [&](int axis) {
      const int dim = dim_of(axis);
      return simd::Gather::Loop{shapes_.reaches(axis).subspan(tile.first[dim], tile.size[dim]),
                                problem_.result.axis[axis], problem_.indices.axis[axis]};
    };
    simd::gather({
        .rule = rule_of(problem_),
        .dtype = problem_.dtype,
        .shapes = shapes_.lists(),
        .loops = {loop(0), loop(1), loop(2)},
        .planes = tile.size[kPlane],
        .plane_steps = {problem_.source.plane, problem_.result.plane, problem_.indices.plane},
        .run = end - tile.first[kChannel],
        .source = operands.source.from({tile.first[kPlane], 0, 0, 0, tile.first[kChannel]}).data,
        .ahead = ahead_,
        .result = operands.result.from(tile.first).data,
        .indices = operands.indices.from(tile.first).data,
        .index_bytes = size_of(problem_.index_dtype),
    });
  }

  Problem problem_;
  Sizes sizes_;
  Sizes tile_;
  Shapes shapes_;
  int64_t ahead_;
};

Verdict judge(const Problem& given) {
  if (const auto verdict = decline_unless_float_pooling(given)) return *verdict;
  if (given.is_backward()) return Verdict::declined("it is a gradient");
  const Problem problem = with_widest_pixels(given);
  const bool is_dense = problem.source.inner == 1 && problem.result.inner == 1 &&
                        (!problem.has_indices() || problem.indices.inner == 1);
  if (problem.inner < float_lanes() || !is_dense) {
    return Verdict::declined("a pixel does not fill a vector");
  }
  if (!has_small_tables(problem, 3)) return Verdict::declined("its tables would be too large");
  const double overlap =
      static_cast<double>(problem.result_elements()) * static_cast<double>(problem.window_taps()) /
      static_cast<double>(std::max(problem.source_elements(), problem.result_elements()));
  return overlap > kMostOverlap ? Verdict::capable("its windows overlap too much")
                                : Verdict::preferred();
}

}  // namespace

core::Kernel pixelwise_kernel() { return {"pixelwise", judge, build_one_variant<Pixelwise>}; }

}  // namespace transom::cpu

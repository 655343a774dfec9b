// Lists the tiles that a thread of the strip kernels can own, and estimates their times.
#include "cuda/planners/strip_tile.hpp"

#include <cstring>
#include <numeric>

#include "cuda/planners/ranking.hpp"

namespace transom::cuda {
namespace {

constexpr Size kMostLoaded = 640;
constexpr double kMostFolds =
    1100;  // In volumes and gradients, whose folds stay in registers long.
constexpr Size kMostSums = 64;

/// The sides to try along an axis. A short axis is cut evenly, unless its columns move in packs.
std::vector<Size> sides_along(const Arrangement& problem, int a, Size unit, Size most) {
  const Size steps = ceil_div(problem.result_size(a), unit);
  const bool even = steps <= 32 && (a != kWidth || problem.inner > 1);
  std::vector<Size> sides{unit};
  for (Size count = 2; count * unit <= most && count < 2 * steps; count *= 2) {
    sides.push_back((even ? even_share(steps, count) : count) * unit);
  }
  return sides;
}

bool writes_flat_indices(const WindowProblem& problem) {
  return problem.index_form == Indices::Flat && !problem.is_backward();
}

}  // namespace

StripTile StripTile::smallest(const Arrangement& problem) {
  std::array<Size, 3> sides{1, 1, 1};
  for (int a = 0; problem.is_backward() && a < 3; ++a) sides[a] = problem.axes[a].stride;
  return {problem, sides, 1};
}

std::vector<StripTile> StripTile::cheapest(const Arrangement& problem, const Hardware& hardware,
                                           std::size_t count, bool narrow) {
  const auto [depth, height, width] = smallest(problem).sides_;
  const Size widest = narrow                 ? 2
                      : problem.inner == 1   ? 32 / sum_bytes(problem.dtype)
                      : problem.lanes() == 1 ? 8
                                             : 4;
  const Size deepest = overlap(problem.axes[kDepth]) > 1 ? 4 : 1;
  Cheapest<StripTile> tiles(count);
  for (int lanes = problem.lanes();
       lanes > 0 && (tiles.choices().empty() || lanes * 2 >= problem.lanes()); lanes /= 2) {
    for (const Size slices : sides_along(problem, kDepth, depth, deepest)) {
      for (const Size rows : sides_along(problem, kHeight, height, 16)) {
        for (const Size columns : sides_along(problem, kWidth, width, widest)) {
          const StripTile tile(problem, {slices, rows, columns}, lanes);
          if (tile.fits()) tiles.offer(tile, tile.microseconds(hardware));
        }
      }
    }
  }
  if (writes_flat_indices(problem) && problem.lanes() == 1 && problem.window_taps() <= 9) {
    const StripTile in_order(problem, {1, 1, 1}, 1, 2);
    tiles.offer(in_order, in_order.microseconds(hardware));
  }
  return tiles.choices();
}

StripTile StripTile::remembered(const Arrangement& problem) {
  constexpr Hardware kUsualGpu{90, 132};
  struct Answer {
    std::array<std::byte, sizeof(WindowProblem)> problem;
    std::array<Size, 3> sides;
    int lanes;
    int turns;
  };
  thread_local std::array<Answer, 16> answers{};
  thread_local std::size_t count = 0;
  const auto bytes = std::bit_cast<decltype(Answer::problem), WindowProblem>(problem);
  for (const Answer& each : answers) {
    if (std::memcmp(each.problem.data(), bytes.data(), bytes.size()) == 0) {
      return {problem, each.sides, each.lanes, each.turns};
    }
  }
  const StripTile tile = cheapest(problem, kUsualGpu, 1, true).front();
  answers[count++ % answers.size()] = {bytes, tile.sides_, tile.lanes_, tile.turns_};
  return tile;
}

Size StripTile::pitch(int a) const {
  const Axis& axis = problem_->axes[a];
  if (a == kWidth || sides_[a] == 1 || problem_->is_backward()) return 1;
  return axis.dilation / std::gcd(axis.stride, axis.dilation);
}

Size StripTile::tiles_along(int a, Size results) const {
  return ceil_div(results, sides_[a] * pitch(a)) * pitch(a);
}

Size StripTile::tiles() const {
  Size count = problem_->all_planes() * problem_->inner / lanes_;
  for (int a = 0; a < 3; ++a) count *= tiles_along(a, problem_->result_size(a));
  return count;
}

Size StripTile::points(int a) const {
  const Axis& axis = problem_->axes[a];
  if (problem_->is_backward()) return ceil_div(sides_[a] - 1 + axis.span(), axis.stride);
  if (sides_[a] == 1) return axis.taps;
  const Size hop = pitch(a) * axis.stride;
  return ((sides_[a] - 1) * hop + axis.span() - 1) / std::gcd(hop, axis.dilation) + 1;
}

Size StripTile::advance() const {
  const Size stride = problem_->axes[kWidth].stride;
  return problem_->is_backward() ? sides_[kWidth] / stride : sides_[kWidth] * stride;
}

Size StripTile::load_columns() const {
  const Size dilation = problem_->axes[kWidth].dilation;
  const bool sparse = dilation > 4 || (dilation > 1 && sides_[kWidth] == 1);
  return problem_->inner > 1 || sparse ? 1 : std::gcd<Size>(problem_->source_row_pack(), advance());
}

Size StripTile::store_columns() const {
  return problem_->inner > 1 ? 1 : std::gcd<Size>(problem_->result_row_pack(), sides_[kWidth]);
}

int StripTile::block_threads(const Hardware& hardware) const {
  // A GPU starts less than one block a nanosecond, which is too slow for blocks of a few kilobytes.
  const Size bytes =
      (problem_->source_elements() + problem_->result_elements()) * size_of(problem_->dtype);
  return bytes < 64 * threads() && threads() > Size{hardware.multiprocessors} * 2048 ? 256 : 128;
}

bool StripTile::is_paired() const {
  return problem_->reduction == Reduction::Max && !problem_->is_backward() &&
         size_of(problem_->dtype) == 2 && problem_->index_form != Indices::Flat &&
         (lanes_ > 1 || (problem_->inner == 1 && sides_[kWidth] % 2 == 0));
}

bool StripTile::fits() const {
  Size loaded = lanes_;
  for (int a = 0; a < 3; ++a) loaded = core::saturating_product(loaded, points(a));
  const Size per_register = is_paired() ? 2 : 1;
  return results() * sum_bytes(problem_->dtype) <= kMostSums * 4 * per_register &&
         loaded <= kMostLoaded * per_register &&
         (!(problem_->is_backward() || has_depth(*problem_)) || folds() <= kMostFolds);
}

/// Weighted by their instructions.
double StripTile::folds() const {
  const auto& [depth, height, width] = problem_->axes;
  if (problem_->is_backward()) {
    return real(results()) * (problem_->reduction == Reduction::Max
                                  ? 1.5 * overlap(*problem_)
                                  : overlap(depth) + overlap(height) + overlap(width));
  }
  Size count = 0;
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = problem_->axes[a];
    Size along = sides_[a] * (axis.taps - 1);
    if (axis.dilation == pitch(a) * axis.stride) {
      along = std::min(along, points(a) + 2 * (sides_[a] - 1));
    }
    for (int other = 0; other < 3; ++other) {
      if (other != a) along *= other < a ? points(other) : sides_[other];
    }
    count += along * lanes_;
  }
  return real(count) * (problem_->has_indices() ? 3 : 1) / (is_paired() ? 2 : 1);
}

/// int64 indices are most of a call's bytes, and are written fastest in whole cache lines. This is
/// the time that other stores add, as a share.
double StripTile::disorder() const {
  if (!writes_flat_indices(*problem_) || lanes_ > 1) return 0;
  const bool cuts_lines = sides_[kDepth] * sides_[kHeight] > 1 &&
                          problem_->result_size(kWidth) * problem_->inner % 16 != 0;
  return (cuts_lines ? costs().strip_cut_lines : 0) +
         (sides_[kWidth] > 2 ? costs().strip_wide_stores : 0);
}

double StripTile::microseconds(const Hardware& hardware) const {
  const Costs& cost = costs();
  const Arrangement& problem = *problem_;
  const Size element = size_of(problem.dtype);
  const Size index = problem.has_indices() ? size_of(problem.index_dtype) : 0;
  const Size rows = points(kDepth) * points(kHeight);
  const Axis& width = problem.axes[kWidth];
  const Size reach =
      problem.is_backward() ? points(kWidth) : advance() - width.stride + width.span();
  const Size taps =
      problem.is_backward() ? reach : std::min(points(kWidth), sides_[kWidth] * width.taps);
  // The assembler takes apart a load whose elements are not all used.
  const Size loads =
      rows * (taps < reach ? taps : std::min(taps, ceil_div(reach - 1, load_columns()) + 1));
  const Size stores = results() / lanes_ / store_columns();

  double moves = 0;
  double lines = 0;
  double sectors = 0;
  const auto count = [&](bool is_load, Size bytes) {
    const Size run = (problem.inner > 1 ? problem.inner
                      : is_load         ? load_columns()
                                        : store_columns()) *
                     bytes;
    const Size step = (is_load ? advance() : sides_[kWidth]) * problem.inner * bytes;
    // A thread's share of the aligned units that one instruction of its warp touches.
    const auto touched = [&](Size unit) {
      return real(lanes_ * std::min(step, run + unit - std::gcd(run, unit))) /
             real(problem.inner * unit);
    };
    moves += real(is_load ? loads : stores);
    lines += real(is_load ? loads : stores) * touched(128);
    sectors += is_load
                   ? cost.strip_l2_per_loaded_sector * real(rows * advance() * lanes_ * bytes) / 32
                   : cost.strip_l2_per_stored_sector * real(stores) *
                         (touched(32) + cost.strip_extra_sectors_per_store);
  };
  count(true, element);
  count(false, element);
  if (index > 0) count(problem.is_backward(), index);

  const double instructions = cost.strip_setup + cost.strip_per_move * moves +
                              cost.strip_per_fold * folds() + cost.strip_per_row * real(rows) +
                              cost.strip_per_result * real(results());
  const double registers =
      cost.strip_registers +
      cost.strip_registers_per_word * real(rows * taps * lanes_ * element) / 4 +
      cost.strip_registers_per_result * real(results());
  const double each = real(tiles()) / hardware.multiprocessors;
  const double rows_written = real(results() / sides_[kWidth] / lanes_);
  const double memory = memory_microseconds(problem, hardware) *
                        (1 + disorder() + cost.strip_per_row_written * rows_written);
  const double issue = each * instructions / cost.strip_instruction_rate;
  const double l1 = each * (cost.strip_l1_per_line * lines + cost.strip_l1_per_move * moves / 32) /
                    cost.l1_line_rate;
  const double l2 = each * sectors / cost.l2_sector_rate;
  const double starts = real(threads()) / block_threads(hardware) / cost.block_rate;
  const double latency =
      each / turns_ * cost.strip_life * std::clamp(registers, 32.0, 255.0) / 65536;
  return soft_maximum({memory, issue, l1, l2, starts, latency}) +
         cost.strip_tail * instructions * turns_;
}

}  // namespace transom::cuda

// The plan of a separable problem: which axes are folded, in what order, and by what method.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "cpu/axes.hpp"
#include "cpu/box.hpp"
#include "cpu/separable/fold_simd.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

struct Stage {
  int axis = 0;
  simd::Method method = simd::Method::Direct;
};

struct AxisOrder {
  WindowProblem problem;
  simd::Reducer reducer = simd::Reducer::Sum;
  DType lanes = DType::Float32;  // The dtype of arithmetic.
  int64_t width = 0;             // Lanes in a vector.
  SmallList<Stage> stages{};     // Axes that only copy have none.
  /// What every sum is divided by; zero if that varies.
  double divisor = 1;
  /// Elements through SIMD loops, for all of the problem.
  double cost = 0;
  double cost_per_result = 0;
  /// Whether the tensors are too large to be in the cache already.
  bool looks_ahead = false;

  /// Whether folds read and write the tensors' dtype, rather than a converted copy.
  [[nodiscard]] bool folds_dtype() const {
    return lanes == problem.dtype || is_floating(problem.dtype);
  }
  [[nodiscard]] bool folds_width() const {
    return std::ranges::count(stages, kWidth, &Stage::axis) > 0;
  }
  [[nodiscard]] DType label_dtype() const {
    return size_of(lanes) == 8 ? DType::Int64 : DType::Int32;
  }
  /// Whether a stage turns rows into lanes, as it must when pixels are narrower than a vector.
  [[nodiscard]] bool transposes(const Stage& stage, int64_t channels) const {
    return stage.axis == kWidth && stage.method != simd::Method::Along && channels < width;
  }
  /// How many rows such a stage takes at once.
  [[nodiscard]] int64_t rows_per_group(int64_t channels) const;
  /// Whether an axis's sums are cut into blocks; see simd/blocks.hpp.
  [[nodiscard]] bool sums_in_blocks(int axis) const;
  [[nodiscard]] std::string describe() const;
};

/// The same problem, with its dimensions renamed or merged to suit the vectors.
WindowProblem with_simple_axes(WindowProblem problem);

/// Depends on the problem and the SIMD target only, which fixes the order of every sum.
AxisOrder plan_axis_order(const WindowProblem& problem);

}  // namespace transom::cpu

// The fitted constants of the CPU planners' estimates. benchmarks/refit.py rewrites them.
//
// An estimate is in nanoseconds on one core, and leaves out the memory traffic that all kernels
// share. A constant is the time of one of what it names, unless it is a factor. They were fitted on
// Zen 3 (AVX2), 4 and 5 (AVX-512).
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/cost_table.hpp"
#include "cpu/axes.hpp"
#include "cpu/runtime/simd_target.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

struct Costs : core::CostTable {
  Constant tap = add("tap", 0.2);                  // Adding one vector to a sum.
  Constant tap_address = add("tap_address", 0.1);  // Finding a tap, for a run of vectors.
  Constant result_vector = add("result_vector", 0.26);
  Constant max_factor = add("max_factor", 1.2);      // A tap of a maximum, against that of a sum.
  Constant label_factor = add("label_factor", 2.2);  // The same with labels.

  // A tap or a vector here stands for those of all rows of a band.
  Constant stencil_sum_tap = add("stencil_sum_tap", 1.8);
  Constant stencil_max_tap = add("stencil_max_tap", 3);
  Constant stencil_vector = add("stencil_vector", 4);
  Constant stencil_half_factor = add("stencil_half_factor", 1.15);
  Constant stencil_conflict_factor = add("stencil_conflict_factor", 2);

  Constant pixelwise_window = add("pixelwise_window", 1.3);
  Constant pixelwise_match_vector = add("pixelwise_match_vector", 0.7);
  Constant windowwise_window = add("windowwise_window", 1.8);

  // Without AVX-512, permutations are dear, and so are partial stores.
  Constant lookup_vector = add("lookup_vector", 1.3);
  Constant lookup_source_row = add("lookup_source_row", 0.4);
  Constant lookup_source_row_avx512 = add("lookup_source_row_avx512", 0.55);
  Constant lookup_tap = add("lookup_tap", 0.7);
  Constant lookup_tap_avx512 = add("lookup_tap_avx512", 0.18);
  Constant lookup_result_row = add("lookup_result_row", 1.2);
  Constant lookup_result_row_avx512 = add("lookup_result_row_avx512", 0.5);
  Constant lookup_unbundled_factor = add("lookup_unbundled_factor", 1.3);

  Constant rowwise_copy = add("rowwise_copy", 1);
  Constant rowwise_copy_avx512 = add("rowwise_copy_avx512", 0.5);
  Constant rowwise_permutation = add("rowwise_permutation", 0.8);
  Constant rowwise_permutation_avx512 = add("rowwise_permutation_avx512", 0.35);
  Constant rowwise_tap_across = add("rowwise_tap_across", 0.3);
  Constant rowwise_source_row = add("rowwise_source_row", 0.9);
  Constant rowwise_short_row = add("rowwise_short_row", 2.5);
  Constant rowwise_result_row = add("rowwise_result_row", 2);
  Constant rowwise_wide_pixel_factor = add("rowwise_wide_pixel_factor", 1.7);

  Constant max_gather_tap = add("max_gather_tap", 0.37);
  Constant max_gather_vector = add("max_gather_vector", 1.25);
  Constant max_gather_reader = add("max_gather_reader", 3.2);
  Constant max_gather_row = add("max_gather_row", 5);

  Constant signal_output = add("signal_output", 0.3);
  Constant signal_gradient = add("signal_gradient", 0.7);

  // These two kernels' estimates now and then fall far short, so they are a tenth above the fit.
  Constant scatter_output = add("scatter_output", 1.1);
  Constant scatter_vector = add("scatter_vector", 0.44);
  Constant scatter_half_vector = add("scatter_half_vector", 2.86);
  Constant separable_factor = add("separable_factor", 0.935);
  Constant separable_factor_avx512 = add("separable_factor_avx512", 1.1);

  Constant separable_transposed_tap = add("separable_transposed_tap", 0.14);
  Constant separable_volume_factor = add("separable_volume_factor", 1.6);
  Constant separable_fetched_vector = add("separable_fetched_vector", 0.3);
  Constant separable_copied_vector = add("separable_copied_vector", 1.15);
  Constant separable_tabled_column = add("separable_tabled_column", 1.3);
  Constant separable_result_run = add("separable_result_run", 2);
  Constant separable_source_row = add("separable_source_row", 1.4);
};

inline Costs& costs() {
  static auto* const table = new Costs;
  return *table;
}

/// Of two constants, the one for the active SIMD target.
inline double for_target(double usual, double avx512) {
  return simd::active_target() == simd::Target::Avx512 ? avx512 : usual;
}

/// How much dearer a tap is than one of a sum.
inline double tap_factor(const WindowProblem& problem) {
  const simd::Reducer reducer = reducer_of(problem);
  if (simd::has_labels(reducer)) return costs().label_factor;
  return reducer == simd::Reducer::Max ? costs().max_factor : 1;
}

inline double vectors_in(int64_t floats) { return real(ceil_div(floats, float_lanes())); }

/// A gather takes at least two vectors at once, unless its run is shorter than one.
inline double gathered_vectors(int64_t run) {
  return run < float_lanes() ? 1 : std::max(vectors_in(run), 2.0);
}

}  // namespace transom::cpu

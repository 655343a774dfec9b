// What the pooling kernels share: the problems that they take, and the lists of taps that their
// routines read.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backend.hpp"
#include "cpu/axes.hpp"
#include "cpu/box.hpp"
#include "cpu/pool/gather_simd.hpp"
#include "cpu/runtime/table_bytes.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

/// Declines what none of the kernels in this folder can run.
std::optional<Estimate> decline_unless_float_pooling(const WindowProblem& problem);

/// Whether all windows are alike, and hold each input once between them.
bool windows_tile_input(const WindowProblem& problem);

/// Far enough to cover the latency of memory.
inline constexpr int64_t kFetchAheadBytes = 8192;

/// For kernels that read a bundle of planes side by side: how many bytes ahead to fetch, if any.
int64_t bundle_ahead(const WindowProblem& problem);

/// Lists the taps of every shape that a window of three axes can have, in row-major order.
class Shapes {
 public:
  Shapes() = default;
  /// `strides` are the source's, in elements.
  Shapes(const std::array<AxisTable, 3>& axes, const std::array<int64_t, 3>& strides);
  // The lists point at the taps, which a move keeps in place and a copy would not.
  Shapes(Shapes&&) = default;
  Shapes& operator=(Shapes&&) = default;

  [[nodiscard]] std::span<const simd::Reach> reaches(int axis) const { return reaches_[axis]; }
  [[nodiscard]] std::span<const std::span<const simd::Tap>> lists() const { return lists_; }

  [[nodiscard]] std::size_t table_bytes() const { return heap_bytes(reaches_, taps_, lists_); }

 private:
  std::array<std::vector<simd::Reach>, 3> reaches_;
  std::vector<simd::Tap> taps_;
  std::vector<std::span<const simd::Tap>> lists_;
};

/// Whether Shapes over the first `axes` axes stays small enough to keep in a cached plan.
bool has_small_tables(const WindowProblem& problem, int axes);

}  // namespace transom::cpu

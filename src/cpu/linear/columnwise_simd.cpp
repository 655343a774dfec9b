// The routine of `columnwise`. It scales columns of the weights by the input, and adds them up.
#include "cpu/linear/columnwise_simd.hpp"

#include <algorithm>

#include "cpu/simd/highway.hpp"
#include "cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear/columnwise_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// Columns that are streamed side by side, and summed in registers.
constexpr int64_t kBlockColumns = 8;
constexpr int64_t kAheadBytes = 512;
constexpr int kBlockVectors = 4;
// As many rows as leave a register for each sum.
constexpr int kBlockRows = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES == 64 ? 4 : 2;

/// Adds the terms from column `k` on to a block of results, which starts at row `m` and feature
/// `n`.
template <class T, int kRows>
HWY_INLINE void add_block(const ColumnProducts& job, int64_t m, int64_t n, int64_t k) {
  using Lane = Builtin<T>;
  const Tag<T> d;
  // A vector past the end steps back to be the last one.
  std::array<int64_t, kBlockVectors> features;
  unrolled<kBlockVectors>(
      [&](int v) { features[v] = std::min(n + v * kLanes<T>, job.features - kLanes<T>); });
  std::array<Vector<T>, kRows * kBlockVectors> sums;
  unrolled<kRows * kBlockVectors>([&](int at) HWY_ATTR { sums[at] = hn::Zero(d); });

  const int64_t end = std::min(k + kBlockColumns, job.length);
  const Lane* input = static_cast<const Lane*>(job.input) + m * job.length;
  // Past the end of these columns come the starts of the next ones.
  const bool is_near_end = (job.features - n) * int64_t{sizeof(T)} <= kAheadBytes;
  const std::uintptr_t ahead =
      kAheadBytes +
      (is_near_end ? (kBlockColumns * job.weight_pitch - job.features) * sizeof(T) : 0);
  for (int64_t at = k; at < end; ++at) {
    const T* column = static_cast<const T*>(job.weights) + at * job.weight_pitch;
    std::array<Vector<T>, kBlockVectors> weights;
    unrolled<kBlockVectors>([&](int v) HWY_ATTR {
      weights[v] = load(column + features[v]);
      if (v * kLanes<T> * sizeof(T) % 64 == 0 && m == 0) {
        Lookahead::fetch(reinterpret_cast<std::uintptr_t>(column + features[v]) + ahead);
      }
    });
    unrolled<kRows>([&](int row) HWY_ATTR {
      const Vector<T> x = hn::Set(d, input[row * job.length + at]);
      unrolled<kBlockVectors>([&](int v) HWY_ATTR {
        sums[row * kBlockVectors + v] = hn::MulAdd(x, weights[v], sums[row * kBlockVectors + v]);
      });
    });
  }

  // The sums of a block of features lie together.
  Lane* const kept = static_cast<Lane*>(job.sums) + n * job.rows + m * kBlockVectors * kLanes<T>;
  if (k > 0) {
    unrolled<kRows * kBlockVectors>(
        [&](int at) HWY_ATTR { sums[at] = hn::Add(load(kept + at * kLanes<T>), sums[at]); });
  }
  if (end < job.length) {
    return unrolled<kRows * kBlockVectors>(
        [&](int at) HWY_ATTR { store(sums[at], kept + at * kLanes<T>); });
  }
  unrolled<kRows * kBlockVectors>([&](int at) HWY_ATTR {
    const int64_t row = m + at / kBlockVectors;
    const int64_t feature = features[at % kBlockVectors];
    Vector<T> sum = sums[at];
    if (job.bias != nullptr) {
      sum = hn::Add(sum, load(static_cast<const T*>(job.bias) + row * job.bias_pitch + feature));
    }
    store_sum(sum, static_cast<T*>(job.result) + row * job.result_pitch + feature);
  });
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void multiply_as(const ColumnProducts job) {
  static_assert(kColumnPadding % (kBlockVectors * kLanes<T>) == 0);
  for (int64_t k = 0; k < job.length; k += kBlockColumns) {
    for (int64_t n = 0; n < job.features; n += kBlockVectors * kLanes<T>) {
      int64_t m = 0;
      for (; m + kBlockRows <= job.rows; m += kBlockRows) add_block<T, kBlockRows>(job, m, n, k);
      for (; m < job.rows; ++m) add_block<T, 1>(job, m, n, k);
    }
  }
}

}  // namespace

void multiply_columns(const ColumnProducts& job) {
  dispatch_floating(job.dtype, [&]<class T>(T) HWY_ATTR { multiply_as<T>(job); });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::multiply_columns(const ColumnProducts& job) {
  TRANSOM_DISPATCH(multiply_columns)(job);
}
#endif

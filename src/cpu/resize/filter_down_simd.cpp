// The routines of `resample` that sum whole rows with weights.
#include "cpu/resize/filter_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/filter_down_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/fixed_point-inl.hpp"
#include "cpu/simd/stream-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

using std::uint8_t;

/// Sums that are in flight together, which hides the latency of adding to each.
constexpr int kBlock = 4;
template <class T>
constexpr int64_t kLine = 64 / sizeof(T);

/// Calls `add(row, weight)` for each term, in the order of the sum.
template <class From, class Add>
HWY_INLINE void for_terms(const FilterDown& job, const AxisWindow& window, const Add& add) {
  const float* weights = static_cast<const float*>(job.weights) + window.weights;
  FilterRows sheet = job.source;
  for (int64_t z = 0; z < std::ssize(job.sheet_weights); ++z) {
    sheet.data = job.source.data + z * job.sheet_pitch;
    for (int64_t t = 0; t < window.count; ++t) {
      add(sheet.at<const From>(window.start + t), job.sheet_weights[z] * weights[t]);
    }
  }
}

/// Sums `kCount` vectors from `at` on, which step back from the row's end.
template <int kCount, class From, class To>
HWY_INLINE void sum_block(const FilterDown& job, const AxisWindow& window, int64_t at, To* result) {
  const int64_t last = job.length - kLanes<float>;
  const auto place = [&](int k) { return std::min(at + k * kLanes<float>, last); };
  std::array<Vector<float>, kCount> sums;  // NOLINT(*-member-init)
  unrolled<kCount>([&](int k) HWY_ATTR { sums[k] = hn::Zero(Tag<float>()); });
  for_terms<From>(job, window, [&](const From* row, float weight) HWY_ATTR {
    unrolled<kCount>([&](int k) HWY_ATTR {
      sums[k] = hn::MulAdd(load(row + place(k)), hn::Set(Tag<float>(), weight), sums[k]);
    });
  });
  unrolled<kCount>([&](int k) HWY_ATTR { store_sum(sums[k], result + place(k)); });
}

template <class From, class To>
HWY_INLINE void sum_many_rows(const FilterDown& job, const AxisWindow& window, To* result) {
  int64_t at = 0;
  for (; job.length - at > 2 * kLanes<float>; at += kBlock * kLanes<float>) {
    // The processor does not foresee reads that hop from row to row.
    for (int64_t row = 0; row < job.rows_ahead; ++row) {
      const From* next = job.source.at<const From>(window.start + window.count + row) + at;
      for (int64_t k = 0; k < kBlock * kLanes<float>; k += kLine<From>)
        __builtin_prefetch(next + k);
    }
    sum_block<kBlock, From>(job, window, at, result);
  }
  if (at < job.length) sum_block<2, From>(job, window, at, result);
}

/// For `kSheets` x `kTerms` rows, which are few enough to keep track of in registers.
template <int kSheets, int kTerms, class From, class To>
HWY_INLINE void sum_few_rows(const FilterDown& job, const AxisWindow& window, To* result) {
  constexpr int kCount = kSheets * kTerms;
  const float* given = static_cast<const float*>(job.weights) + window.weights;
  std::array<const From*, kCount> rows{};
  std::array<Vector<float>, kCount> weights;  // NOLINT(*-member-init)
  unrolled<kCount>([&](int at) HWY_ATTR {
    const auto* row = job.source.at<const std::byte>(window.start + at % kTerms);
    rows[at] = reinterpret_cast<const From*>(row + at / kTerms * job.sheet_pitch);
    weights[at] = hn::Set(Tag<float>(), job.sheet_weights[at / kTerms] * given[at % kTerms]);
  });
  const bool streams = job.streams && is_streamable(result, job.length);
  const auto sum_at = [&](int64_t at) HWY_ATTR {
    auto sum = hn::Zero(Tag<float>());
    unrolled<kCount>([&](int t)
                         HWY_ATTR { sum = hn::MulAdd(load(rows[t] + at), weights[t], sum); });
    store_sum(sum, result + at, streams);
  };
  const int64_t last = job.length - kLanes<float>;
  const int64_t ahead = std::max<int64_t>(job.result.pitch, 2048) / sizeof(To);
  const To* next_result = result + ahead;
  int64_t at = 0;
  for (; at + kLine<To> <= last; at += kLine<To>) {
    if (!streams) __builtin_prefetch(next_result + at, 1);
    unrolled<kLine<To> / kLanes<float>>([&](int k) HWY_ATTR { sum_at(at + k * kLanes<float>); });
  }
  if (!streams) __builtin_prefetch(next_result + at, 1);
  for (; at < last; at += kLanes<float>) sum_at(at);
  sum_at(last);
}

/// Every way to sum a row gives the same bits.
template <class From, class To>
HWY_FLATTEN void float_down(const FilterDown& job) {
  int64_t row = job.first_row;
  for (const AxisWindow window : job.windows) {
    To* result = job.result.at<To>(row++);
    const auto has = [&](std::size_t sheets, int count) {
      return job.sheet_weights.size() == sheets && window.count == count;
    };
    if (has(1, 2)) {
      sum_few_rows<1, 2, From>(job, window, result);
    } else if (has(1, 1)) {
      sum_few_rows<1, 1, From>(job, window, result);
    } else if (has(1, 4)) {
      sum_few_rows<1, 4, From>(job, window, result);
    } else if (has(2, 1)) {
      sum_few_rows<2, 1, From>(job, window, result);
    } else if (has(2, 2)) {
      sum_few_rows<2, 2, From>(job, window, result);
    } else {
      sum_many_rows<From>(job, window, result);
    }
  }
}

HWY_FLATTEN void bytes_down(const FilterDown& job) {
  // Copies, since any store of bytes might change the job.
  const FilterRows source = job.source;
  const int64_t length = job.length;
  const int shift = job.shift;
  const fixed_point::Sum half = fixed_point::start(shift);
  int64_t next = job.first_row;
  for (const AxisWindow window : job.windows) {
    auto* result = job.result.at<uint8_t>(next++);
    const auto* weights = static_cast<const std::int16_t*>(job.weights) + window.weights;
    // After an odd count comes the weight zero, so any row of the line cache will do.
    const auto row = [&](int64_t t) { return source.at<const uint8_t>(window.start + t); };
    const std::array first_rows{row(0), row(1)};
    const fixed_point::Shorts first_weights = fixed_point::weight_pair(weights);
    cover(length, HWY_MAX_BYTES, [&](int64_t at) HWY_ATTR {
      fixed_point::Sums sums{half, half, half, half};
      fixed_point::add_rows(sums, load(first_rows[0] + at), load(first_rows[1] + at),
                            first_weights);
      for (int64_t t = 2; t < window.count; t += 2) {
        fixed_point::add_rows(sums, load(row(t) + at), load(row(t + 1) + at),
                              fixed_point::weight_pair(weights + t));
      }
      store(fixed_point::rounded(sums, shift), result + at);
    });
  }
}

}  // namespace

DownPass filter_down(DType source, DType result) {
  if (source == DType::UInt8) return bytes_down;
  if (source == DType::Float16) return float_down<Float16, float>;
  if (source == DType::BFloat16) return float_down<BFloat16, float>;
  if (result == DType::Float16) return float_down<float, Float16>;
  if (result == DType::BFloat16) return float_down<float, BFloat16>;
  return float_down<float, float>;
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

DownPass filter_down(DType source, DType result) {
  return TRANSOM_DISPATCH(filter_down)(source, result);
}

}  // namespace transom::cpu::simd
#endif

// The routines of `resample` that filter along rows, by steps or by whole pixels.
#include "cpu/resize/filter_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/filter_across_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/fixed_point-inl.hpp"
#include "cpu/simd/stream-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

using std::int32_t;
using std::uint8_t;

constexpr int64_t kSums = kLanes<float>;

/// Some of a job's rows, addressed by the elements of the whole row.
template <int kRows, class From, class To, bool kSumsPairs>
class Group {
 public:
  static constexpr int kCount = kRows;

  Group(const FilterAcross& job, int64_t first)
      : source_origin_(job.source_origin),
        result_origin_(job.result_origin),
        length_(job.result_length),
        streams_(job.streams) {
    unrolled<kRows>([&](int row) {
      const AxisWindow& window = job.windows[first + row];
      sources_[row] = job.source.at<const From>(window.start);
      results_[row] = job.result.at<To>(job.first_row + first + row);
      streams_ &= is_streamable(results_[row], job.pixels.channels);
      if constexpr (kSumsPairs) {
        const float* weights = static_cast<const float*>(job.weights) + window.weights;
        partners_[row] = job.source.at<const From>(window.start + window.count - 1);
        weights_[row] = {weights[0], window.count == 2 ? weights[1] : 0};
      }
    });
  }

  [[nodiscard]] HWY_INLINE Vector<From> read(int row, int64_t at) const {
    const Vector<From> source = load(sources_[row] + (at - source_origin_));
    if constexpr (kSumsPairs) {
      const Tag<From> d;
      const auto weight = hn::Set(d, weights_[row][1]);
      // A row with no partner stands in for it, and must not turn its infinities into NaN.
      const auto partner = hn::IfThenElseZero(hn::Ne(weight, hn::Zero(d)),
                                              load(partners_[row] + (at - source_origin_)));
      return hn::MulAdd(partner, weight, hn::Mul(source, hn::Set(d, weights_[row][0])));
    }
    return source;
  }
  HWY_INLINE void write(int row, int64_t at, Vector<To> value) const {
    store_sum(value, results_[row] + (at - result_origin_), streams_);
  }
  HWY_INLINE void write_unit(int row, int64_t unit, Vector<To> value) const {
    write(row, std::min(unit * kLanes<To>, length_ - kLanes<To>), value);
  }

 private:
  std::array<const From*, kRows> sources_{};
  std::array<const From*, kRows> partners_{};
  std::array<std::array<float, 2>, kRows> weights_{};
  std::array<To*, kRows> results_{};
  int64_t source_origin_;
  int64_t result_origin_;
  int64_t length_;
  bool streams_;
};

template <class From, class To, bool kSumsPairs = false, class Filter>
HWY_INLINE void for_rows(const FilterAcross& job, const Filter& filter) {
  int64_t row = 0;
  for (; row + FilterAcross::kRowsAtOnce <= std::ssize(job.windows);
       row += FilterAcross::kRowsAtOnce) {
    filter(Group<FilterAcross::kRowsAtOnce, From, To, kSumsPairs>(job, row));
  }
  for (; row < std::ssize(job.windows); ++row) filter(Group<1, From, To, kSumsPairs>(job, row));
}

template <class T>
HWY_INLINE auto lane_order(const uint8_t* lanes) {
  const auto narrow = hn::LoadU(hn::Rebind<uint8_t, Tag<int32_t>>(), lanes);
  return hn::IndicesFromVec(Tag<T>(), hn::PromoteTo(Tag<int32_t>(), narrow));
}

template <class From, class To, bool kSumsPairs>
HWY_FLATTEN void floats_by_steps(const FilterAcross& job) {
  constexpr int kTurns = 2;
  const Tag<float> d;
  const FilterSteps steps = job.steps;
  for_rows<From, To, kSumsPairs>(job, [&]<class Some>(const Some rows) HWY_ATTR {
    for (int64_t unit = job.first, last = job.last; unit < last; ++unit) {
      std::array<Vector<float>, Some::kCount> sums;  // NOLINT(*-member-init)
      unrolled<Some::kCount>([&](int row) HWY_ATTR { sums[row] = hn::Zero(d); });
      for (int64_t step = steps.firsts[unit]; step < steps.firsts[unit + 1]; ++step) {
        std::array<Vector<float>, Some::kCount> loaded;  // NOLINT(*-member-init)
        unrolled<Some::kCount>([&](int row)
                                   HWY_ATTR { loaded[row] = rows.read(row, steps.from[step]); });
        unrolled<kTurns>([&](int turn) HWY_ATTR {
          const int64_t entry = (kTurns * step + turn) * kSums;
          const auto order = lane_order<float>(steps.lanes + entry);
          const auto weights = load(reinterpret_cast<const float*>(steps.weights) + entry);
          // Zero times an infinity from outside the window would not be zero.
          const auto is_tap = hn::Ne(weights, hn::Zero(d));
          unrolled<Some::kCount>([&](int row) HWY_ATTR {
            const auto taps = hn::IfThenElseZero(is_tap, hn::TableLookupLanes(loaded[row], order));
            sums[row] = hn::MulAdd(taps, weights, sums[row]);
          });
        });
      }
      unrolled<Some::kCount>([&](int row) HWY_ATTR { rows.write_unit(row, unit, sums[row]); });
    }
  });
}

template <class From, class To>
HWY_FLATTEN void floats_by_pixels(const FilterAcross& job) {
  const Tag<float> d;
  const FilterPixels pixels = job.pixels;
  for_rows<From, To>(job, [&]<class Some>(const Some rows) HWY_ATTR {
    for (int64_t x = job.first, last = job.last; x < last; ++x) {
      const AxisWindow window = pixels.windows[x];
      cover(pixels.channels, kSums, [&](int64_t channel) HWY_ATTR {
        std::array<Vector<float>, Some::kCount> sums;  // NOLINT(*-member-init)
        unrolled<Some::kCount>([&](int row) HWY_ATTR { sums[row] = hn::Zero(d); });
        for (int64_t t = 0; t < window.count; ++t) {
          const auto weight = hn::Set(d, pixels.weights[window.weights + t]);
          const int64_t at = (window.start + t) * pixels.channels + channel;
          unrolled<Some::kCount>([&](int row) HWY_ATTR {
            sums[row] = hn::MulAdd(rows.read(row, at), weight, sums[row]);
          });
        }
        unrolled<Some::kCount>(
            [&](int row) HWY_ATTR { rows.write(row, x * pixels.channels + channel, sums[row]); });
      });
    }
  });
}

/// Does nothing to a vector of one block, within which bytes can move freely anyway.
HWY_INLINE fixed_point::Bytes with_lanes(fixed_point::Bytes bytes, const uint8_t* lanes) {
  if constexpr (HWY_MAX_BYTES == 16) return bytes;
  const auto words = hn::BitCast(Tag<int32_t>(), bytes);
  return hn::BitCast(Tag<uint8_t>(), hn::TableLookupLanes(words, lane_order<int32_t>(lanes)));
}

/// The lanes that turn the result of fixed_point::rounded into its four sums, one after another.
constexpr std::array<uint8_t, kSums> kUninterleaved = [] {
  std::array<uint8_t, kSums> lanes{};
  for (int at = 0; at < kSums; ++at) lanes[at % 4 * (kSums / 4) + at / 4] = at;
  return lanes;
}();

template <int kTurns>
HWY_FLATTEN void bytes_by_steps(const FilterAcross& job) {
  const FilterSteps steps = job.steps;
  const int shift = job.shift;
  for_rows<uint8_t, uint8_t>(job, [&]<class Some>(const Some rows) HWY_ATTR {
    for (int64_t unit = job.first, last = job.last; unit < last; ++unit) {
      std::array<fixed_point::Sums, Some::kCount> sums;  // NOLINT(*-member-init)
      unrolled<4>([&](int quarter) HWY_ATTR {
        unrolled<Some::kCount>([&](int row)
                                   HWY_ATTR { sums[row][quarter] = fixed_point::start(shift); });
        const int32_t* firsts = steps.firsts + 4 * unit + quarter;
        for (int64_t step = firsts[0]; step < firsts[1]; ++step) {
          std::array<fixed_point::Bytes, Some::kCount> loaded;  // NOLINT(*-member-init)
          unrolled<Some::kCount>([&](int row)
                                     HWY_ATTR { loaded[row] = rows.read(row, steps.from[step]); });
          unrolled<kTurns>([&](int turn) HWY_ATTR {
            const int64_t entry = kTurns * step + turn;
            const auto spread = load(steps.bytes + entry * HWY_MAX_BYTES);
            const auto weights =
                load(reinterpret_cast<const std::int16_t*>(steps.weights + entry * HWY_MAX_BYTES));
            unrolled<Some::kCount>([&](int row) HWY_ATTR {
              const auto near = with_lanes(loaded[row], steps.lanes + entry * kSums);
              sums[row][quarter] = fixed_point::add_products(
                  sums[row][quarter], hn::TableLookupBytesOr0(near, spread), weights);
            });
          });
        }
      });
      unrolled<Some::kCount>([&](int row) HWY_ATTR {
        const auto pixels = fixed_point::rounded(sums[row], shift);
        rows.write_unit(row, unit, with_lanes(pixels, kUninterleaved.data()));
      });
    }
  });
}

template <class From, class To>
AcrossPass floats(FilterAcross::Method method) {
  return method == FilterAcross::Method::Pixels ? floats_by_pixels<From, To>
                                                : floats_by_steps<From, To, false>;
}

template <class T>
AcrossPass floats_with(DType source, FilterAcross::Method method) {
  if (method == FilterAcross::Method::StepsOnPairs) return floats_by_steps<T, T, true>;
  return source == DType::Float32 ? floats<float, T>(method) : floats<T, float>(method);
}

}  // namespace

AcrossPass filter_across(DType source, DType result, FilterAcross::Method method) {
  const DType narrower = source == DType::Float32 ? result : source;
  if (narrower == DType::UInt8)
    return method == FilterAcross::Method::ShortSteps ? bytes_by_steps<1> : bytes_by_steps<2>;
  if (narrower == DType::Float16) return floats_with<Float16>(source, method);
  if (narrower == DType::BFloat16) return floats_with<BFloat16>(source, method);
  return floats_with<float>(source, method);
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

AcrossPass filter_across(DType source, DType result, FilterAcross::Method method) {
  return TRANSOM_DISPATCH(filter_across)(source, result, method);
}

}  // namespace transom::cpu::simd
#endif

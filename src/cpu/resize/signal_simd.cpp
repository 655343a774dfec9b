// The routines of `signal`. They move pairs of inputs one by one, and weigh them in vectors.
#include "cpu/resize/signal_simd.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resize/signal_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

using Axis = core::BasicAxis<int64_t>;

// A gradient is sparse if it has so many inputs for each output.
constexpr int64_t kSparseInputs = 6;

/// `position_of(o)` gives a core::Coordinate.
template <class Weight, class PositionOf>
HWY_INLINE void list_taps(int64_t inputs, const SignalTaps taps, const PositionOf& position_of) {
  int64_t* cells = taps.cells;
  auto* weights = static_cast<Weight*>(taps.weights);
  for (int64_t o = taps.outputs.first; o < taps.outputs.last; ++o) {
    auto at = position_of(o);
    if (HWY_UNLIKELY(at.cell == inputs - 1)) at = {inputs - 2, 1};
    *cells++ = at.cell;
    *weights++ = static_cast<Weight>(1 - at.fraction);
    *weights++ = static_cast<Weight>(at.fraction);
  }
}

template <class Weight>
HWY_FLATTEN void find_taps_as(const Axis axis, const SignalTaps& taps) {
  if (axis.picks()) {
    list_taps<Weight>(axis.in, taps, [&](int64_t o) HWY_ATTR {
      return core::Coordinate<Weight, int64_t>{core::nearest(axis, o), 0};
    });
  } else if (axis.precise != 0) {
    list_taps<Weight>(axis.in, taps,
                      [&](int64_t o) HWY_ATTR { return core::coordinate<double>(axis, o); });
  } else {
    list_taps<Weight>(axis.in, taps,
                      [&](int64_t o) HWY_ATTR { return core::coordinate<float>(axis, o); });
  }
}

/// Zero times an infinity from outside the window would not be zero.
template <class V>
HWY_INLINE V weighed(V values, V weights) {
  return hn::IfThenElseZero(hn::Ne(weights, hn::Zero(hn::DFromV<V>())), hn::Mul(values, weights));
}

template <class T>
HWY_FLATTEN void blend_as(const SignalRows job) {
  const int64_t count = job.results.last - job.results.first;
  const auto* weights = static_cast<const Builtin<T>*>(job.taps.weights);
  auto* pairs = static_cast<T*>(job.pairs);
  for (int64_t row = 0; row < job.rows; ++row) {
    const T* source = static_cast<const T*>(job.source) + row * job.source_pitch;
    T* result = static_cast<T*>(job.result) + row * job.result_pitch + job.results.first;
#pragma GCC unroll 8
    for (int64_t at = 0; at < count; ++at) {
      std::memcpy(pairs + 2 * at, source + job.taps.cells[at], 2 * sizeof(T));
    }
    cover(count, kLanes<T>, [&](int64_t at) HWY_ATTR {
      const auto term = [&](int tap) HWY_ATTR {
        return weighed(load_alternate(pairs + 2 * at, tap), load_alternate(weights + 2 * at, tap));
      };
      store_sum(hn::Add(term(0), term(1)), result + at);
    });
  }
}

/// Returns `from` itself unless it is in half precision.
template <class T>
HWY_INLINE const Builtin<T>* as_lanes(const T* from, int64_t count, Builtin<T>* lanes) {
  if constexpr (kIsHalf<T>) {
    int64_t at = 0;
    for (; at + kLanes<T> <= count; at += kLanes<T>) store(load(from + at), lanes + at);
    for (; at < count; ++at) lanes[at] = value_of(from[at]);
    return lanes;
  } else {
    return from;
  }
}

/// Where most inputs have no reader, the time goes into clearing them, so that is done in place.
template <class T>
HWY_INLINE void spread_sparsely(const SignalRows& job, const Builtin<T>* gradients, T* result) {
  using Lane = Builtin<T>;
  const int64_t count = job.results.last - job.results.first;
  const auto* weights = static_cast<const Lane*>(job.taps.weights);
  auto* sums = static_cast<Lane*>(kIsHalf<T> ? job.pairs : result);
  std::fill_n(sums, count, Lane{0});
  for (int64_t at = 0; at < job.taps.outputs.last - job.taps.outputs.first; ++at) {
    for (const int tap : {0, 1}) {
      const int64_t input = job.taps.cells[at] + tap - job.results.first;
      const Lane weight = weights[2 * at + tap];
      if (weight != 0 && input >= 0 && input < count) sums[input] += gradients[at] * weight;
    }
  }
  if constexpr (kIsHalf<T>) {
    cover(count, kLanes<T>, [&](int64_t at) HWY_ATTR { store(load(sums + at), result + at); });
  }
}

/// Pairs overlap, so each has two sums of its own. An input adds those of the two that it is in.
template <class T>
HWY_FLATTEN void spread_as(const SignalRows job) {
  using Lane = Builtin<T>;
  const hn::FixedTag<Lane, 2> two;
  const int64_t count = job.results.last - job.results.first;
  const int64_t outputs = job.taps.outputs.last - job.taps.outputs.first;
  const auto* weights = static_cast<const Lane*>(job.taps.weights);
  auto* sums = static_cast<Lane*>(job.pairs);
  for (int64_t row = 0; row < job.rows; ++row) {
    const Lane* gradients = as_lanes(
        static_cast<const T*>(job.source) + row * job.source_pitch + job.taps.outputs.first,
        outputs, static_cast<Lane*>(job.gradients));
    T* result = static_cast<T*>(job.result) + row * job.result_pitch + job.results.first;
    if (outputs * kSparseInputs <= count) {
      spread_sparsely(job, gradients, result);
      continue;
    }
    std::fill_n(sums, 2 * (count + 1), Lane{0});
#pragma GCC unroll 4
    for (int64_t at = 0; at < outputs; ++at) {
      Lane* pair = sums + 2 * (job.taps.cells[at] + 1 - job.results.first);
      const auto terms = weighed(hn::Set(two, gradients[at]), hn::LoadU(two, weights + 2 * at));
      hn::StoreU(hn::Add(hn::LoadU(two, pair), terms), two, pair);
    }
    cover(count, kLanes<T>, [&](int64_t at) HWY_ATTR {
      store_sum(hn::Add(load_alternate(sums + 2 * at, 1), load_alternate(sums + 2 * at + 2, 0)),
                result + at);
    });
  }
}

}  // namespace

void find_taps(const Axis& axis, const SignalTaps& taps) {
  taps.dtype == DType::Float64 ? find_taps_as<double>(axis, taps) : find_taps_as<float>(axis, taps);
}

void blend_pairs(const SignalRows& job) {
  dispatch_floating(job.taps.dtype, [&]<class T>(T) HWY_ATTR { blend_as<T>(job); });
}

void spread_pairs(const SignalRows& job) {
  dispatch_floating(job.taps.dtype, [&]<class T>(T) HWY_ATTR { spread_as<T>(job); });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

void find_taps(const core::BasicAxis<std::int64_t>& axis, const SignalTaps& taps) {
  TRANSOM_DISPATCH(find_taps)(axis, taps);
}

void blend_pairs(const SignalRows& job) { TRANSOM_DISPATCH(blend_pairs)(job); }

void spread_pairs(const SignalRows& job) { TRANSOM_DISPATCH(spread_pairs)(job); }

}  // namespace transom::cpu::simd
#endif

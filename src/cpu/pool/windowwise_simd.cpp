// The routines of `windowwise`. They fold each window to one vector and then across its lanes, or
// fill it with its gradient.
#include "cpu/pool/windowwise_simd.hpp"

#include <algorithm>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/windowwise_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/blocks-inl.hpp"
#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T>
T first_zero(const T* plane, const Patch& patch, std::span<const Tap> runs) {
  for (const Tap& run : runs) {
    const T* const taps = plane + patch.offset + run.offset;
    for (int64_t t = 0; t < patch.whole + patch.rest; ++t) {
      if (value_of(taps[t]) == 0) return taps[t];
    }
  }
  return T{};
}

/// First folds each window to one vector, and then a vector's worth of those to one.
template <Reducer kReducer, class T, bool kInBlocks>
class Reduction {
 public:
  // NOLINTNEXTLINE(*-member-init): only what has been written counts.
  explicit Reduction(const Patches& job) : job_(job) {}

  HWY_INLINE void run() {
    const int64_t patches = std::ssize(job_.patches);
    for (int64_t first = 0; first < job_.planes; first += kBundle) {
      // Spare places repeat the last plane.
      std::array<const T*, kBundle> planes;
      unrolled<kBundle>([&](int at) { planes[at] = plane(std::min(first + at, job_.planes - 1)); });
      for (int64_t at = 0; at < patches; ++at) {
        fold(planes, job_.patches[at], first * patches + at, patches);
      }
    }
    // The lanes past the last result are computed too.
    for (int64_t slot = job_.planes * patches; slot < job_.planes * patches + kWidth; ++slot) {
      keep(slot, {hn::Set(kFloats, 1), hn::Zero(kLabels)}, 1);
    }
    const Steps& steps = job_.plane_steps;
    const bool is_dense =
        steps.result == patches && (kReducer != Reducer::ArgMax || steps.indices == patches);
    const int64_t run = is_dense ? job_.planes * patches : patches;
    for (int64_t part = 0; part < (is_dense ? 1 : job_.planes); ++part) {
      for (int64_t at = 0; at < run; at += kWidth) {
        finish(part * run + at, Short{std::min(run - at, kWidth)}, part * steps.result + at,
               part * steps.indices + at);
      }
    }
  }

 private:
  using Folds = std::array<Partial, kBundle>;
  static constexpr int64_t kRoom = kMostPatchResults + kWidth;

  [[nodiscard]] const T* plane(int64_t at) const {
    return static_cast<const T*>(job_.source) + at * job_.plane_steps.source;
  }

  HWY_INLINE void fold(const std::array<const T*, kBundle>& planes, const Patch& patch,
                       int64_t slot, int64_t slots_apart) {
    const std::span<const Tap> runs = job_.shapes[patch.shape];
    const int64_t ahead = job_.ahead;
    const auto start = [](Folds& folds, int64_t label) HWY_ATTR {
      unrolled<kBundle>([&](int at) HWY_ATTR {
        folds[at] = {identity<kReducer>(), hn::Set(kLabels, label)};
      });
    };
    const auto take = [&](Folds& folds, const Tap& run, int64_t t) HWY_ATTR {
      const int64_t offset = patch.offset + run.offset + t;
      const Labels label = hn::Set(kLabels, run.label + t);
      if (ahead != 0)
        unrolled<kBundle>([&](int at) HWY_ATTR { fetch_lines(planes[at] + offset, ahead); });
      unrolled<kBundle>([&](int at) HWY_ATTR {
        folds[at] = join<kReducer>(folds[at], {load(planes[at] + offset), label});
      });
    };
    BlocksIf<kInBlocks, float, kBundle> blocks;
    Folds folds;
    start(folds, 0);
    if (patch.whole > 0) {
      int64_t terms = 0;
      for (const Tap& run : runs) {
        for (int64_t t = 0; t < patch.whole; t += kWidth) {
          take(folds, run, t);
          blocks.carry(++terms, ValueOf{folds});
        }
      }
      blocks.complete(terms, ValueOf{folds});
    }
    if (patch.rest > 0) {
      const int64_t first = patch.whole - patch.rest_lane;
      Folds rest;
      start(rest, first);
      int64_t terms = 0;
      for (const Tap& run : runs) {
        take(rest, run, first);
        blocks.carry(++terms, ValueOf{rest});
      }
      blocks.complete(terms, ValueOf{rest});
      const Tag<std::uint32_t> d;
      const auto lanes = hn::Sub(hn::Iota(d, 0), hn::Set(d, patch.rest_lane));
      const auto counts = hn::RebindMask(kFloats, hn::Lt(lanes, hn::Set(d, patch.rest)));
      unrolled<kBundle>([&](int at) HWY_ATTR {
        folds[at] = choose(counts, merge<kReducer>(folds[at], rest[at]), folds[at]);
      });
    }
    const Labels origins = hn::Add(hn::Iota(kLabels, 0), hn::Set(kLabels, patch.label));
    unrolled<kBundle>([&](int at) HWY_ATTR {
      keep(slot + at * slots_apart, {folds[at].value, hn::Add(folds[at].label, origins)},
           patch.divisor);
    });
  }

  HWY_INLINE void keep(int64_t slot, Partial fold, float divisor) {
    values_[slot] = fold.value;
    if constexpr (kReducer == Reducer::Sum) divisors_[slot] = divisor;
    if constexpr (kReducer == Reducer::ArgMax) labels_[slot] = fold.label;
  }

  /// Each of `kCount` slots ends up in kWidth / kCount neighbouring lanes.
  template <int kCount>
  [[nodiscard]] HWY_INLINE Partial reduce(int64_t slot) const {
    if constexpr (kCount == 1) {
      return {values_[slot], kReducer == Reducer::ArgMax ? labels_[slot] : hn::Zero(kLabels)};
    } else {
      const Partial low = reduce<kCount / 2>(slot);
      const Partial high = reduce<kCount / 2>(slot + kCount / 2);
      return merge<kReducer>({hn::ConcatEven(kFloats, high.value, low.value),
                              hn::ConcatEven(kLabels, high.label, low.label)},
                             {hn::ConcatOdd(kFloats, high.value, low.value),
                              hn::ConcatOdd(kLabels, high.label, low.label)});
    }
  }

  HWY_INLINE void finish(int64_t slot, Short access, int64_t result, int64_t index) const {
    Partial fold = reduce<kWidth>(slot);
    T* const to = static_cast<T*>(job_.result) + result;
    if constexpr (kReducer == Reducer::Sum)
      fold.value = hn::Div(fold.value, load(&divisors_[slot]));
    put_values<kReducer>(access, fold.value, to);
    if constexpr (kReducer == Reducer::ArgMax) {
      put_indices(access, fold.label, job_.indices + index * job_.index_bytes, job_.index_bytes);
    } else if constexpr (kReducer == Reducer::Max) {
      // Without labels, which of the equal taps came first shows only in the sign of a zero.
      if (hn::AllFalse(kFloats, hn::Eq(fold.value, hn::Zero(kFloats)))) return;
      const int64_t patches = std::ssize(job_.patches);
      for (int64_t at = 0; at < access.count; ++at) {
        if (value_of(to[at]) != 0) continue;
        const Patch& patch = job_.patches[(slot + at) % patches];
        to[at] = first_zero(plane((slot + at) / patches), patch, job_.shapes[patch.shape]);
      }
    }
  }

  const Patches& job_;
  std::array<Floats, kRoom> values_;
  std::array<Labels, kRoom> labels_;
  std::array<float, kRoom> divisors_;
};

template <Reducer kReducer, class T, bool kInBlocks = false>
HWY_NOINLINE HWY_FLATTEN void pool_patches_as(const Patches& job) {
  Reduction<kReducer, T, kInBlocks>(job).run();
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void fill_patches_as(const Patches& shared) {
  const Patches job = shared;  // Vector stores may alias anything, and would force reloads.
  for (int64_t plane = 0; plane < job.planes; ++plane) {
    const T* gradient = static_cast<const T*>(job.source) + plane * job.plane_steps.source;
    for (const Patch& patch : job.patches) {
      const Floats share = hn::Set(kFloats, value_of(*gradient++) / patch.divisor);
      const int64_t last = patch.whole + patch.rest - kWidth;
      for (const Tap& run : job.shapes[patch.shape]) {
        T* const to = static_cast<T*>(job.result) + plane * job.plane_steps.result + patch.offset +
                      run.offset;
        if (job.ahead != 0) fetch_lines(to, job.ahead, (last + kWidth) * sizeof(T));
        for (int64_t at = 0; at < last; at += kWidth)
          put_values<Reducer::Sum>(Whole(), share, to + at);
        put_values<Reducer::Sum>(Whole(), share, to + last);
      }
    }
  }
}

}  // namespace

void fill_patches(const Patches& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR { fill_patches_as<T>(job); });
}

void pool_patches(const Patches& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.in_blocks) return pool_patches_as<Reducer::Sum, T, true>(job);
    dispatch_reducer(job.reducer, [&]<Reducer kReducer>(ReducerConstant<kReducer>)
                                      HWY_ATTR { pool_patches_as<kReducer, T>(job); });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::pool_patches(const Patches& job) { TRANSOM_DISPATCH(pool_patches)(job); }
void transom::cpu::simd::fill_patches(const Patches& job) { TRANSOM_DISPATCH(fill_patches)(job); }
#endif

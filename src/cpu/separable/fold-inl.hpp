// What the methods of folding share: the choice of a reducer, and the walk over a job.
#if defined(TRANSOM_CPU_SEPARABLE_FOLD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SEPARABLE_FOLD_INL_HPP
#undef TRANSOM_CPU_SEPARABLE_FOLD_INL_HPP
#else
#define TRANSOM_CPU_SEPARABLE_FOLD_INL_HPP
#endif

#include <algorithm>
#include <type_traits>

#include "cpu/separable/fold_reducers-inl.hpp"
#include "cpu/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

// Emulated vectors gain nothing from unrolling.
inline constexpr int kUnroll = HWY_TARGET == HWY_EMU128 ? 1 : kVectorsPerPiece;

template <class In, class Out, class Use>
void dispatch_ends(const Fold& job, const Use& use) {
  using std::type_identity;
  const Reducer reducer = job.how->reducer;
  if constexpr (std::is_floating_point_v<Builtin<In>>) {
    if (reducer == Reducer::Sum) return use(type_identity<Sum<In, Out>>());
  }
  if (reducer == Reducer::Max) return use(type_identity<Max<In, Out>>());
  // Only a first stage reads half precision, and only a later one narrows its source.
  if constexpr (!kIsHalf<In>) {
    if (job.source_labels != nullptr) return use(type_identity<ArgMax<In, Out, true>>());
  }
  if constexpr (sizeof(In) <= sizeof(Out)) use(type_identity<ArgMax<In, Out, false>>());
}

/// Calls `use(std::type_identity<R>())` with the job's reducer R, unless that is FixedPoint.
template <class Use>
void dispatch_fold(const Fold& job, const Use& use) {
  const DType in = job.source.dtype;
  const DType out = job.result.dtype;
  if (in == DType::UInt8) return use(std::type_identity<Max<std::uint8_t, std::uint8_t>>());
  if (in == DType::Int64) return dispatch_ends<int64_t, int64_t>(job, use);
  const bool widens = size_of(in) < size_of(out);
  dispatch_floating(widens ? in : out, [&]<class T>(T) HWY_ATTR {
    if (in == out) return dispatch_ends<T, T>(job, use);
    widens ? dispatch_ends<T, Builtin<T>>(job, use) : dispatch_ends<Builtin<T>, T>(job, use);
  });
}

template <class R>
inline constexpr bool kIsSum = std::is_same_v<R, Sum<typename R::Source, typename R::Result>>;

/// Calls `visit(window, offset of its first tap, place of its result)` for every line and window.
template <class Visit>
HWY_INLINE void for_each_window(const Fold& job, const Visit& visit) {
  const std::span<const AxisWindow> windows = job.windows;
  const int64_t step = job.source.step;
  const Place advance{job.result.step, job.result_labels.step};
  for (int64_t line = 0; line < job.lines; ++line) {
    const int64_t base = job.source.lines[line] - job.origin * step;
    Place to{job.result.lines[line], job.result_labels.data ? job.result_labels.lines[line] : 0};
    for (const AxisWindow& window : windows) {
      visit(window, base + window.start * step, to);
      to = {to.value + advance.value, to.label + advance.label};
    }
  }
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// For max pooling's gradient, sums the runs of outputs down a column that chose one input.
#include "cpu/gradient/streaks_simd.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gradient/streaks_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

HWY_FLATTEN int64_t extend_streaks(const StreakRow& given) {
  using std::int32_t;
  static_assert(kLanes<float> <= kStreakPadding);
  const StreakRow job = given;
  const Tag<int32_t> d;
  const bool is_last = job.next_indices == nullptr;
  const auto low_halves = [](const int64_t* indices) HWY_ATTR {
    return load_alternate(reinterpret_cast<const int32_t*>(indices), 0);
  };
  int64_t count = 0;
  int64_t at = 0;
  for (; at + kLanes<float> <= job.length; at += kLanes<float>) {
    store(hn::Add(load(job.sums + at), load(job.gradients + at)), job.sums + at);
    const auto ends = is_last
                          ? hn::FirstN(d, kLanes<float>)
                          : hn::Ne(low_halves(job.indices + at), low_halves(job.next_indices + at));
    store(hn::Compress(hn::Iota(d, static_cast<int32_t>(at)), ends), job.ends + count);
    count += static_cast<int64_t>(hn::CountTrue(d, ends));
  }
  for (; at < job.length; ++at) {
    job.sums[at] += job.gradients[at];
    job.ends[count] = static_cast<int32_t>(at);
    count += int64_t{is_last || static_cast<int32_t>(job.indices[at]) !=
                                    static_cast<int32_t>(job.next_indices[at])};
  }
  return count;
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
std::int64_t transom::cpu::simd::extend_streaks(const StreakRow& job) {
  return TRANSOM_DISPATCH(extend_streaks)(job);
}
#endif

#include "cpu/simd/slide.hpp"

#include <algorithm>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/slide.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/walk-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// The vectors that are folded together, and so share each mask and label.
template <class T>
struct Group {
  std::array<const T*, kUnroll> sources;
  std::array<Place, kUnroll> results;
  int64_t spread;

  /// They are `lines` lines and `spread` results apart.
  // NOLINTNEXTLINE(*-member-init): set just below.
  Group(const Fold& job, int64_t first, int64_t lines, int64_t results_apart, int64_t stride)
      : spread(results_apart) {
    unrolled<kUnroll>([&](int at) {
      const int64_t line = std::min(first + at * lines, job.lines - 1);
      sources[at] =
          static_cast<const T*>(job.source.data) + job.source.lines[line] + at * spread * stride;
      results[at] = Place{job.result.lines[line], job.result_labels.lines[line]}.plus(at * spread);
    });
  }
};

template <int kStride, class T>
HWY_INLINE Vector<T> load_strided(const T* from) {
  return kStride == 1 ? load(from) : load_alternate(from, 0);
}

template <class R, int kStride>
class Slider {
 public:
  Slider(const Fold& job, const Slide& window)
      : reducer_(job), window_(window), lookahead_(*job.lookahead) {}

  HWY_INLINE void run(const Fold& job) {
    // The last few lines of long rows are taken one by one, each in several places at once.
    const bool is_long = job.run >= 8 * kUnroll * R::kWidth;
    for (int64_t line = 0; line < job.lines;) {
      const bool is_alone = is_long && job.lines - line < kUnroll - 1;
      const Group<T> together(job, line, is_alone ? 0 : 1, 0, kStride);
      const Group<T> inner = is_alone ? Group<T>(job, line, 0, R::kWidth, kStride) : together;
      const int64_t width = R::kWidth + (kUnroll - 1) * inner.spread;
      const int64_t span = (window_.taps - 1) * window_.tap_step + (width - 1) * kStride + 1;
      const int64_t last = std::max<int64_t>(job.run - width, 0);
      for (int64_t next = 0; next < job.run;) {
        int64_t result = std::min(next, last);
        const int64_t first = window_.first + result * kStride;
        if (first >= 0 && first + span <= window_.source_size) {
          fold<false>(inner, first, result);
          next += width;
        } else {
          result = std::min(next, std::max<int64_t>(job.run - R::kWidth, 0));
          fold<true>(together, window_.first + result * kStride, result);
          next += R::kWidth;
        }
      }
      line += is_alone ? 1 : kUnroll;
    }
    *job.lookahead = lookahead_;
  }

 private:
  using T = typename R::Source;
  static constexpr bool kHasLabels = requires { typename R::Label; };

  /// The lanes whose tap is before `position`, if the first lane's is at 0.
  static HWY_INLINE auto lanes_before(int64_t position) {
    return hn::FirstN(Tag<T>(),
                      std::clamp<int64_t>((position + kStride - 1) / kStride, 0, R::kWidth));
  }

  template <bool kHasPadding>
  HWY_INLINE void fold(const Group<T>& group, int64_t first, int64_t result) {
    std::array<typename R::State, kUnroll> states;
    const auto take = [&](int64_t t, bool is_first) HWY_ATTR {
      int64_t at = first + t * window_.tap_step;
      const auto inside = hn::AndNot(lanes_before(-at), lanes_before(window_.source_size - at));
      // A tap that is all padding could lie far outside the row.
      if (kHasPadding) at = std::clamp(at, -kStride * R::kWidth, window_.source_size);
      lookahead_.step();
      unrolled<kUnroll>([&](int line) HWY_ATTR {
        Vector<T> value = load_strided<kStride>(group.sources[line] + at);
        if (kHasPadding) value = hn::IfThenElse(inside, value, R::identity());
        const auto state = reducer_.state_of(value, t);
        states[line] = is_first ? state : R::join(states[line], state);
      });
    };
    take(0, true);
    for (int64_t t = 1; t < window_.taps; ++t) take(t, false);
    if constexpr (kHasLabels) finish_labels<kHasPadding>(states, first, result, group.spread);
    reducer_.write(states, [&](int line) { return group.results[line].plus(result); });
  }

  template <bool kHasPadding, class States>
  HWY_INLINE void finish_labels(States& states, int64_t first, int64_t result,
                                int64_t spread) const {
    using Label = typename R::Label;
    const Tag<Label> d;
    // If nothing beat the padding, the first real tap wins.
    auto least = hn::Zero(d);
    for (int64_t t = 0; kHasPadding && first + t * window_.tap_step < 0; ++t) {
      least = hn::IfThenElse(hn::RebindMask(d, lanes_before(-first - t * window_.tap_step)),
                             reducer_.tap({}, t + 1), least);
    }
    auto base = hn::Set(d, static_cast<Label>(window_.first_label + result * window_.label_stride));
    if (window_.label_stride != 0) base = hn::Add(base, hn::ShiftLeft<kStride - 1>(hn::Iota(d, 0)));
    unrolled<kUnroll>([&](int line) HWY_ATTR {
      const auto label = states[line].label;
      states[line].label = hn::Add(kHasPadding ? hn::Max(label, least) : label, base);
      base = hn::Add(base, hn::Set(d, static_cast<Label>(spread * window_.label_stride)));
    });
  }

  R reducer_;
  Slide window_;
  Lookahead lookahead_;
};

template <class R, int kStride>
HWY_NOINLINE HWY_FLATTEN void slide_by(const Fold& job, const Slide& window) {
  Slider<R, kStride>(job, window).run(job);
}

}  // namespace

void slide(const Fold& job, const Slide& window) {
  dispatch_reducer(job, [&]<class R>(std::type_identity<R>) HWY_ATTR {
    // Routes slide neither half precision nor 64-bit integers nor, since the width comes first,
    // labelled maxima.
    using Source = typename R::Source;
    if constexpr (!kIsHalf<Source> && !kIsHalf<typename R::Result> &&
                  !std::is_same_v<Source, int64_t> && !requires { requires R::kInheritsLabels; }) {
      window.stride == 1 ? slide_by<R, 1>(job, window) : slide_by<R, 2>(job, window);
    }
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::slide(const Fold& job, const Slide& window) {
  TRANSOM_DISPATCH(slide)(job, window);
}
#endif

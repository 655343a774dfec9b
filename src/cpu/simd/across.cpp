#include "cpu/simd/across.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/across.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/rule-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Folds `kRows` rows side by side, which hides latency and spreads the cost of the loops.
template <Rule kRule, class T, bool kInherits, int kRows>
class Bundle {
 public:
  // NOLINTNEXTLINE(*-member-init): the folds are set by their first tap.
  Bundle(const Across& job, int64_t first)
      : taps_(job.taps), labels_at_(job.labels_at), ahead_(job.ahead), result_(job.result) {
    result_.data += first * result_.pitch;
    unrolled<kRows>([&](int row) {
      rows_[row] = static_cast<const T*>(job.source) + job.rows[first + row].source;
    });
  }

  HWY_INLINE void slide(int64_t run) {
    for (int64_t at = 0; at < run; at += kWidth) {
      fetch(at);
      fold_adjacent(at, taps_);
      write(at);
    }
  }

  HWY_INLINE void slide_by_two(int64_t run) {
    // Adjacent taps are the even and the odd elements of the same loads.
    const bool has_pairs = taps_.size() > 1 && taps_.back().offset == std::ssize(taps_) - 1 &&
                           taps_[1].offset == 1 && !kInherits;
    const Tap* const end = taps_.data() + taps_.size();
    for (int64_t at = 0; at < run; at += kWidth) {
      fetch(2 * at);
      if (2 * kWidth * sizeof(T) > 64) fetch(2 * at + kWidth);
      const Tap* tap = taps_.data();
      if (has_pairs) {
        take_alternate<true>(2 * at, tap, true);
        for (tap += 2; tap + 1 < end; tap += 2) take_alternate<true>(2 * at, tap, false);
      } else {
        take_alternate<false>(2 * at, tap++, true);
      }
      for (; tap < end; ++tap) take_alternate<false>(2 * at, tap, false);
      write(at);
    }
  }

  HWY_INLINE void pick(std::span<const Pick> picks, const int32_t* table, int64_t common,
                       int64_t layer_pitch) {
    for (const Pick pick : picks) {
      const auto starts = hn::SetTableIndices(kFloats, table + Pick::kStarts * kWidth);
      const auto picked = [&](Partial all) HWY_ATTR -> Partial {
        const Floats labels = hn::TableLookupLanes(hn::BitCast(kFloats, all.label), starts);
        return {hn::TableLookupLanes(all.value, starts), hn::BitCast(kLabels, labels)};
      };
      fetch(pick.source);
      if (common > 0) {
        fold_adjacent(pick.source, taps_.first(common));
        unrolled<kRows>([&](int row) HWY_ATTR { folds_[row] = picked(folds_[row]); });
      } else {
        folds_.fill({identity<kRule>(), hn::Zero(kLabels)});
      }
      for (int64_t t = common; t < std::ssize(taps_); ++t) {
        const auto counts = hn::RebindMask(
            kFloats, hn::Gt(load(table + Pick::kCounts * kWidth), hn::Set(kLabels, t)));
        Labels label = hn::Set(kLabels, taps_[t].label);
        if (kRule == Rule::Match) label = hn::Add(label, load(table + Pick::kFirstLabels * kWidth));
        unrolled<kRows>([&](int row) HWY_ATTR {
          const T* const from = rows_[row] + pick.source + taps_[t].offset;
          const Partial next = picked(read_tap<kInherits>(from, labels_at_, hn::Zero(kLabels)));
          if constexpr (kRule == Rule::Match) {
            folds_[row] = {hn::IfThenElseZero(counts, next.value), hn::Sub(next.label, label)};
          } else if constexpr (kRule == Rule::Sum) {
            folds_[row].value = add_where(counts, folds_[row].value, next.value);
          } else {
            const Partial tap{next.value, kInherits ? hn::Add(next.label, label) : label};
            folds_[row] = choose(counts, join<kRule>(folds_[row], tap), folds_[row]);
          }
        });
        if (kRule == Rule::Match) write(pick.result + t * layer_pitch);
      }
      if (kRule != Rule::Match) write(pick.result);
      table += Pick::kTableSize * kWidth;
    }
  }

 private:
  HWY_INLINE void fetch(int64_t at) const {
    if (ahead_ == 0) return;
    unrolled<kRows>([&](int row) HWY_ATTR { fetch_ahead(rows_[row] + at, ahead_); });
  }

  HWY_INLINE void take(int row, Partial tap, bool is_first) {
    folds_[row] = is_first ? tap : join<kRule>(folds_[row], tap);
  }

  HWY_INLINE void fold_adjacent(int64_t at, std::span<const Tap> taps) {
    const auto take_all = [&](const Tap& tap, bool is_first) HWY_ATTR {
      const Labels label = hn::Set(kLabels, tap.label);
      unrolled<kRows>([&](int row) HWY_ATTR {
        take(row, read_tap<kInherits>(rows_[row] + at + tap.offset, labels_at_, label), is_first);
      });
    };
    take_all(taps.front(), true);
    for (const Tap& tap : taps.subspan(1)) take_all(tap, false);
  }

  template <bool kIsPair>
  HWY_INLINE void take_alternate(int64_t at, const Tap* taps, bool is_first) {
    unrolled<kRows>([&](int row) HWY_ATTR {
      const T* const from = rows_[row] + at + taps[0].offset;
      Partial even{load_alternate(from, 0), hn::Set(kLabels, taps[0].label)};
      if constexpr (kInherits) {
        even.label =
            hn::Add(even.label, hn::BitCast(kLabels, load_alternate(from + labels_at_, 0)));
      }
      take(row, even, is_first);
      if (kIsPair) take(row, {load_alternate(from, 1), hn::Set(kLabels, taps[1].label)}, false);
    });
  }

  HWY_INLINE void write(int64_t at) const {
    unrolled<kRows>([&](int row) HWY_ATTR {
      float* const to = result_.data + row * result_.pitch + at;
      store(folds_[row].value, to);
      if constexpr (has_labels(kRule)) store_labels(folds_[row].label, to + result_.labels_at);
    });
  }

  std::array<const T*, kRows> rows_;
  std::array<Partial, kRows> folds_;
  std::span<const Tap> taps_;
  int64_t labels_at_;
  int64_t ahead_;
  Rows result_;
};

template <Rule kRule, class T, bool kInherits, int kStride>
HWY_NOINLINE HWY_FLATTEN void across_as(const Across& job) {
  int64_t row = 0;
  const auto fold_bundles = [&]<int kRows>(std::integral_constant<int, kRows>) HWY_ATTR {
    for (; row + kRows <= std::ssize(job.rows); row += kRows) {
      Bundle<kRule, T, kInherits, kRows> bundle(job, row);
      if constexpr (kStride == 1) {
        bundle.slide(job.run);
      } else if constexpr (kStride == 2) {
        bundle.slide_by_two(job.run);
      } else {
        bundle.pick(job.picks, job.tables, kRule == Rule::Match ? 0 : job.common_taps,
                    job.layer_pitch);
      }
    }
  };
  // Emulated vectors gain nothing from unrolling.
  if constexpr (HWY_TARGET != HWY_EMU128) fold_bundles(std::integral_constant<int, kBundle>());
  fold_bundles(std::integral_constant<int, 1>());
}

template <Rule kRule, class T, bool kInherits>
void across_from(const Across& job) {
  if constexpr (!kIsHalf<T>) {
    if (job.stride == 1) return across_as<kRule, T, kInherits, 1>(job);
  }
  job.stride == 2 ? across_as<kRule, T, kInherits, 2>(job) : across_as<kRule, T, kInherits, 0>(job);
}

}  // namespace

void across(const Across& job) {
  if (job.rule == Rule::Match) return across_as<Rule::Match, float, true, 0>(job);
  if (job.labels_at != 0) return across_from<Rule::ArgMax, float, true>(job);
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_rule(job.rule, [&]<Rule kRule>(RuleConstant<kRule>)
                                HWY_ATTR { across_from<kRule, T, false>(job); });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::across(const Across& job) { TRANSOM_DISPATCH(across)(job); }
#endif

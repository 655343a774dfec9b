// The routine that folds rows across tap by tap, from plain loads or by permuting lanes.
#include "cpu/pool/rowwise/across_simd.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/rowwise/across_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Folds `kRows` rows side by side, which hides latency and spreads the cost of the loops.
template <Reducer kReducer, class T, bool kInherits, int kRows>
class Bundle {
 public:
  // NOLINTNEXTLINE(*-member-init): the folds are set by their first tap.
  explicit Bundle(const Across& job)
      : taps_(job.taps),
        labels_at_(job.labels_at),
        first_inside_(job.first_inside),
        last_inside_(job.last_inside),
        ahead_(job.ahead),
        pitch_(job.result.pitch),
        result_labels_at_(job.result.labels_at) {}

  HWY_INLINE void move_to(const void* source, RowCursor& cursor, float* result) {
    unrolled<kRows>(
        [&](int row) { rows_[row] = static_cast<const T*>(source) + cursor.next().source; });
    result_ = result;
  }

  HWY_INLINE void fold_by_one(int64_t run) {
    for (int64_t at = 0; at < run; at += kWidth) {
      fetch(at);
      fold_adjacent(at, taps_);
      write(at);
    }
  }

  HWY_INLINE void fold_by_two(int64_t run) {
    // Adjacent taps are the even and the odd elements of the same loads.
    const bool has_pairs = taps_.size() > 1 && taps_.back().offset == std::ssize(taps_) - 1 &&
                           taps_[1].offset == 1 && !kInherits;
    const Tap* const end = taps_.data() + taps_.size();
    for (int64_t at = 0; at < run; at += kWidth) {
      fetch(2 * at);
      if (2 * kWidth * sizeof(T) > 64) fetch(2 * at + kWidth);
      with_padding<2>(2 * at, [&](const auto& pad) HWY_ATTR {
        const Tap* tap = taps_.data();
        if (has_pairs) {
          take_alternate<true>(2 * at, tap, true, pad);
          for (tap += 2; tap + 1 < end; tap += 2) take_alternate<true>(2 * at, tap, false, pad);
        } else {
          take_alternate<false>(2 * at, tap++, true, pad);
        }
        for (; tap < end; ++tap) take_alternate<false>(2 * at, tap, false, pad);
      });
      unrolled<kRows>([&](int row) HWY_ATTR { folds_[row] = unwoven<T>(folds_[row]); });
      write(at);
    }
  }

  HWY_INLINE void permute(std::span<const Permutation> permutations, const int32_t* table,
                          int64_t common) {
    for (const Permutation permutation : permutations) {
      const auto starts = hn::SetTableIndices(kFloats, table + Permutation::kStarts * kWidth);
      const auto permuted = [&](Partial all) HWY_ATTR -> Partial {
        const Floats labels = hn::TableLookupLanes(hn::BitCast(kFloats, all.label), starts);
        return {hn::TableLookupLanes(all.value, starts), hn::BitCast(kLabels, labels)};
      };
      fetch(permutation.source);
      if (common > 0) {
        fold_adjacent(permutation.source, taps_.first(common));
        unrolled<kRows>([&](int row) HWY_ATTR { folds_[row] = permuted(folds_[row]); });
      } else {
        unrolled<kRows>([&](int row) HWY_ATTR {
          folds_[row] = {identity<kReducer>(), hn::Zero(kLabels)};
        });
      }
      for (int64_t t = common; t < std::ssize(taps_); ++t) {
        const auto counts = hn::RebindMask(
            kFloats, hn::Gt(load(table + Permutation::kCounts * kWidth), hn::Set(kLabels, t)));
        const Labels label = hn::Set(kLabels, taps_[t].label);
        unrolled<kRows>([&](int row) HWY_ATTR {
          const T* const from = rows_[row] + permutation.source + taps_[t].offset;
          const Partial next = permuted(read_tap<kInherits>(from, labels_at_, hn::Zero(kLabels)));
          if constexpr (kReducer == Reducer::Sum) {
            folds_[row].value = add_where(counts, folds_[row].value, next.value);
          } else {
            const Partial tap{next.value, kInherits ? hn::Add(next.label, label) : label};
            folds_[row] = choose(counts, join<kReducer>(folds_[row], tap), folds_[row]);
          }
        });
      }
      write(permutation.result);
      table += Permutation::kTableSize * kWidth;
    }
  }

 private:
  HWY_INLINE void fetch(int64_t at) const {
    if (ahead_ == 0) return;
    unrolled<kRows>([&](int row) HWY_ATTR { fetch_lines(rows_[row] + at, ahead_); });
  }

  HWY_INLINE void take(int row, Partial tap, bool is_first) {
    folds_[row] = is_first ? tap : join<kReducer>(folds_[row], tap);
  }

  /// Calls `fold(pad)`, where `pad(values, position)` gives the lanes outside the row the identity.
  template <int kStride, class Fold>
  HWY_INLINE void with_padding(int64_t at, const Fold& fold) const {
    // Sources that have labels are copies, with their padding in place.
    if (kInherits || (at >= first_inside_ && at + reach_ + kStride * (kWidth - 1) < last_inside_)) {
      return fold([](Floats values, int64_t) HWY_ATTR { return values; });
    }
    const Tag<std::uint32_t> d;
    const auto lanes = kStride == 1 ? hn::Iota(d, 0) : unwoven<T>(hn::ShiftLeft<1>(hn::Iota(d, 0)));
    fold([&](Floats values, int64_t position) HWY_ATTR {
      const auto is_inside = hn::Lt(hn::Add(lanes, hn::Set(d, position - first_inside_)),
                                    hn::Set(d, last_inside_ - first_inside_));
      return hn::IfThenElse(hn::RebindMask(kFloats, is_inside), values, identity<kReducer>());
    });
  }

  HWY_INLINE void fold_adjacent(int64_t at, std::span<const Tap> taps) {
    with_padding<1>(at, [&](const auto& pad) HWY_ATTR {
      const auto take_all = [&](const Tap& tap, bool is_first) HWY_ATTR {
        const int64_t position = at + tap.offset;
        const Labels label = hn::Set(kLabels, tap.label);
        unrolled<kRows>([&](int row) HWY_ATTR {
          const Partial next = read_tap<kInherits>(rows_[row] + position, labels_at_, label);
          take(row, {pad(next.value, position), next.label}, is_first);
        });
      };
      take_all(taps.front(), true);
      for (const Tap& tap : taps.subspan(1)) take_all(tap, false);
    });
  }

  template <bool kIsPair, class Pad>
  HWY_INLINE void take_alternate(int64_t at, const Tap* taps, bool is_first, const Pad& pad) {
    const int64_t position = at + taps[0].offset;
    unrolled<kRows>([&](int row) HWY_ATTR {
      const T* const from = rows_[row] + position;
      Partial even{pad(load_woven(from, 0), position), hn::Set(kLabels, taps[0].label)};
      if constexpr (kInherits) {
        even.label = hn::Add(even.label, hn::BitCast(kLabels, load_woven(from + labels_at_, 0)));
      }
      take(row, even, is_first);
      if constexpr (kIsPair) {
        take(row, {pad(load_woven(from, 1), position + 1), hn::Set(kLabels, taps[1].label)}, false);
      }
    });
  }

  HWY_INLINE void write(int64_t at) const {
    unrolled<kRows>([&](int row) HWY_ATTR {
      float* const to = result_ + row * pitch_ + at;
      store(folds_[row].value, to);
      if constexpr (has_labels(kReducer)) store_labels(folds_[row].label, to + result_labels_at_);
    });
  }

  // Copies of the job's fields: vector stores may alias anything, and would force reloads.
  std::span<const Tap> taps_;
  int64_t reach_ = taps_.back().offset;
  int64_t labels_at_;
  int64_t first_inside_;
  int64_t last_inside_;
  int64_t ahead_;
  int64_t pitch_;
  int64_t result_labels_at_;

  std::array<const T*, kRows> rows_;
  float* result_ = nullptr;
  std::array<Partial, kRows> folds_;
};

template <Reducer kReducer, class T, bool kInherits, int kStride>
HWY_NOINLINE HWY_FLATTEN void across_as(const Across& job) {
  RowCursor cursor = job.cursor;
  int64_t row = 0;
  const auto fold_bundles = [&]<int kRows>(std::integral_constant<int, kRows>) HWY_ATTR {
    Bundle<kReducer, T, kInherits, kRows> bundle(job);
    for (; row + kRows <= job.rows; row += kRows) {
      bundle.move_to(job.source, cursor, job.result.data + row * job.result.pitch);
      if constexpr (kStride == 1) {
        bundle.fold_by_one(job.run);
      } else if constexpr (kStride == 2) {
        bundle.fold_by_two(job.run);
      } else {
        bundle.permute(job.permutations, job.tables, job.common_taps);
      }
    }
  };
  if constexpr (kUnrollsFully) fold_bundles(std::integral_constant<int, kBundle>());
  fold_bundles(std::integral_constant<int, 1>());
}

template <Reducer kReducer, class T, bool kInherits>
void across_from(const Across& job) {
  if (job.stride == 1) return across_as<kReducer, T, kInherits, 1>(job);
  job.stride == 2 ? across_as<kReducer, T, kInherits, 2>(job)
                  : across_as<kReducer, T, kInherits, 0>(job);
}

}  // namespace

void across(const Across& job) {
  if (job.labels_at != 0) return across_from<Reducer::ArgMax, float, true>(job);
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_reducer(job.reducer, [&]<Reducer kReducer>(ReducerConstant<kReducer>)
                                      HWY_ATTR { across_from<kReducer, T, false>(job); });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::across(const Across& job) { TRANSOM_DISPATCH(across)(job); }
#endif

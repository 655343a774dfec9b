// The routine of `lookup`. It folds two vectors down, and permutes each tap across out of them.
#include "cpu/pool/lookup_simd.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/lookup_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool/gather-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// The lookups of a bundle. With labels each takes six registers, of which AVX2 has sixteen.
template <Reducer kReducer>
constexpr int kAtOnce = !kUnrollsFully                                          ? 1
                        : kReducer == Reducer::ArgMax && HWY_TARGET == HWY_AVX2 ? 2
                                                                                : kBundle;

/// The lanes that `lanes` names, counted through `low` and then `high`.
HWY_INLINE Floats looked_up(Floats low, Floats high, Labels lanes) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_permutex2var_ps(low.raw, lanes.raw, high.raw)};
#else
  const auto within = hn::IndicesFromVec(kFloats, hn::And(lanes, hn::Set(kLabels, kWidth - 1)));
  return hn::IfThenElse(hn::RebindMask(kFloats, hn::Lt(lanes, hn::Set(kLabels, kWidth))),
                        hn::TableLookupLanes(low, within), hn::TableLookupLanes(high, within));
#endif
}

HWY_INLINE Labels looked_up(Labels low, Labels high, Labels lanes) {
  return hn::BitCast(kLabels,
                     looked_up(hn::BitCast(kFloats, low), hn::BitCast(kFloats, high), lanes));
}

/// A bundle of lookups that share a table. Where a Max needs labels, it counts its taps.
template <Reducer kJob, class T, int kCount>
struct Site {
  static constexpr bool kHasLabels = kJob == Reducer::ArgMax;
  using Folds = std::array<Partial, kCount>;
  using Columns = std::array<Partial, 2 * kCount>;

  const T* source;
  int64_t apart;
  int64_t second;  // From the first vector to the other.
  int64_t ahead;
  std::span<const Tap> rows;
  const int32_t* table;
  int32_t taps;

  /// Returns whether it met a -0, if the reducer is Max.
  template <Reducer kReducer>
  HWY_INLINE bool fold_down(Columns& columns) const {
    const Labels negative_zero = hn::Set(kLabels, INT32_MIN);
    Labels least = hn::Zero(kLabels);
    const auto take = [&](const Tap& row, bool is_first) TRANSOM_INLINED {
      const auto member = [&](int at) TRANSOM_INLINED { return source + row.offset + at * apart; };
      if (ahead != 0) {
        expanded<kCount>([&](auto at) TRANSOM_INLINED {
          fetch_lines(member(at), ahead, 2 * kWidth * sizeof(T));
        });
      }
      const Labels label = hn::Set(kLabels, kHasLabels ? row.label : (&row - rows.data()) * taps);
      expanded<2 * kCount>([&](auto v) TRANSOM_INLINED {
        const Partial next{load(member(v / 2) + v % 2 * second), label};
        if constexpr (kReducer == Reducer::Max)
          least = hn::Min(least, hn::BitCast(kLabels, next.value));
        columns[v] = is_first ? next : join<kReducer>(columns[v], next);
      });
    };
    take(rows.front(), true);
    for (const Tap& row : rows.subspan(1)) take(row, false);
    return kReducer == Reducer::Max && !hn::AllFalse(kLabels, hn::Eq(least, negative_zero));
  }

  /// Without `kHasRows` the columns have one row, and so no labels of their own.
  template <Reducer kReducer, bool kHasRows>
  HWY_INLINE void fold_across(const Columns& columns, Folds& folds) const {
    const auto take = [&](int64_t t, bool is_first) TRANSOM_INLINED {
      const int32_t* const entry = table + (1 + t * floats_per_element(kJob)) * kWidth;
      const Labels lanes = load(entry);
      const Labels label = kHasLabels ? load(entry + kWidth) : hn::Set(kLabels, t);
      const auto is_tap = hn::RebindMask(kFloats, hn::Gt(lanes, hn::Set(kLabels, Lookup::kNoLane)));
      expanded<kCount>([&](auto at) TRANSOM_INLINED {
        const Partial& low = columns[2 * at];
        const Partial& high = columns[2 * at + 1];
        Partial next{looked_up(low.value, high.value, lanes), label};
        if (kHasRows) next.label = hn::Add(label, looked_up(low.label, high.label, lanes));
        if (is_first) {
          folds[at] = next;
        } else if constexpr (kReducer == Reducer::Sum) {
          folds[at].value = add_where(is_tap, folds[at].value, next.value);
        } else {
          folds[at] = kHasRows ? merge<kReducer>(folds[at], next) : join<kReducer>(folds[at], next);
        }
      });
    };
    take(0, true);
    for (int64_t t = 1; t < taps; ++t) take(t, false);
  }

  HWY_INLINE void fold(Folds& folds) const {
    Columns columns;
    const bool has_negative_zero = fold_down<kJob>(columns);
    if (kHasLabels && rows.size() == 1) return fold_across<kJob, false>(columns, folds);
    fold_across<kJob, kHasLabels>(columns, folds);
    if (!has_negative_zero || rows.size() == 1 || !has_zero(folds)) return;
    // Which zero wins depends on the order of the taps, which only labels can restore.
    fold_down<Reducer::ArgMax>(columns);
    fold_across<Reducer::ArgMax, true>(columns, folds);
  }

  static HWY_INLINE bool has_zero(const Folds& folds) {
    bool found = false;
    expanded<kCount>([&](auto at) TRANSOM_INLINED {
      found |= !hn::AllFalse(kFloats, hn::Eq(folds[at].value, hn::Zero(kFloats)));
    });
    return found;
  }
};

template <Reducer kReducer, class T>
class Pooler {
 public:
  Pooler(const Gather& job, const int32_t* tables) : job_(job), tables_(tables) {}

  /// A bundle is the same place of several planes, or else of several repeats.
  template <int kPlanes>
  TRANSOM_INLINED void pool(const Target& line, const Lookup& lookup) const {
    const Floats divisors = hn::Mul(hn::BitCast(kFloats, load(tables_ + lookup.table)),
                                    hn::Set(kFloats, line.window.divisor));
    const Step along{lookup.source_step, lookup.result_step, lookup.result_step, lookup.label_step};
    Step at{line.window.offset + lookup.sources[0], line.result + lookup.result,
            line.index + lookup.result, line.window.label + lookup.label};
    const int64_t end = line.result + job_.run;
    const auto pool_bundle = [&](auto count, const Step& apart) TRANSOM_INLINED {
      Site<kReducer, T, count> site{.source = static_cast<const T*>(job_.source) + at.source,
                                    .apart = apart.source,
                                    .second = lookup.sources[1] - lookup.sources[0],
                                    .ahead = job_.ahead,
                                    .rows = job_.shapes[line.window.shape],
                                    .table = tables_ + lookup.table,
                                    .taps = lookup.taps};
      std::array<Partial, count> folds;
      site.fold(folds);
      // The next lookup overwrites the lanes that this one has to spare.
      count > kPlanes || at.result + kWidth <= end
          ? write(Whole(), folds, divisors, at, apart)
          : write(Short{end - at.result}, folds, divisors, at, apart);
    };
    int64_t left = lookup.repeats;
    if constexpr (kPlanes < kAtOnce<kReducer>) {
      for (; left >= kAtOnce<kReducer> &&
             at.plus(along, kAtOnce<kReducer> - 1).result + kWidth <= end;
           left -= kAtOnce<kReducer>, at = at.plus(along, kAtOnce<kReducer>)) {
        pool_bundle(std::integral_constant<int, kAtOnce<kReducer>>(), along);
      }
    }
    const Steps& planes = job_.plane_steps;
    for (; left > 0; --left, at = at.plus(along, 1)) {
      pool_bundle(std::integral_constant<int, kPlanes>(),
                  {planes.source, planes.result, planes.indices, 0});
    }
  }

 private:
  struct Step {
    int64_t source;
    int64_t result;
    int64_t index;
    int64_t label;

    [[nodiscard]] HWY_INLINE Step plus(const Step& step, int64_t times) const {
      return {source + times * step.source, result + times * step.result,
              index + times * step.index, label + times * step.label};
    }
  };

  template <class Access, std::size_t kCount>
  TRANSOM_INLINED void write(Access access, const std::array<Partial, kCount>& folds,
                             Floats divisors, const Step& first, const Step& apart) const {
    expanded<kCount>([&](auto v) TRANSOM_INLINED {
      const Step to = first.plus(apart, v);
      put_values<kReducer>(
          access, kReducer == Reducer::Sum ? hn::Div(folds[v].value, divisors) : folds[v].value,
          static_cast<T*>(job_.result) + to.result);
      if constexpr (kReducer == Reducer::ArgMax) {
        put_indices(access, hn::Add(folds[v].label, hn::Set(kLabels, to.label)),
                    job_.indices + to.index * job_.index_bytes, job_.index_bytes);
      }
    });
  }

  Gather job_;  // Vector stores may alias anything, and would force reloads.
  const int32_t* tables_;
};

template <Reducer kReducer, class T, int kPlanes>
HWY_NOINLINE HWY_FLATTEN void look_up_as(const Gather& job, std::span<const Lookup> lookups,
                                         const int32_t* tables) {
  Pooler<kReducer, T> pooler(job, tables);
  for_each_line<kPlanes>(job, [&](const Target& line) TRANSOM_INLINED {
    for (const Lookup& lookup : lookups) pooler.template pool<kPlanes>(line, lookup);
  });
}

}  // namespace

void look_up(const Gather& job, std::span<const Lookup> lookups, const int32_t* tables) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_reducer(job.reducer, [&]<Reducer kReducer>(ReducerConstant<kReducer>) HWY_ATTR {
      const bool bundles_planes =
          kUnrollsFully && std::ranges::max(lookups, {}, &Lookup::repeats).repeats < kManyRepeats;
      if (bundles_planes) look_up_as<kReducer, T, kAtOnce<kReducer>>(job, lookups, tables);
      const Gather rest = bundles_planes ? after_bundles<T, kAtOnce<kReducer>>(job) : job;
      if (rest.planes > 0) look_up_as<kReducer, T, 1>(rest, lookups, tables);
    });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::look_up(const Gather& job, std::span<const Lookup> lookups,
                                 const std::int32_t* tables) {
  TRANSOM_DISPATCH(look_up)(job, lookups, tables);
}
#endif

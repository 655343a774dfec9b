#include "cpu/simd/gather.hpp"

#include <algorithm>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/gather.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/rule-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// A window, and where its result goes.
struct Target {
  Reach window;
  int64_t result;
  int64_t index;

  [[nodiscard]] HWY_INLINE Target plus(const Gather::Loop& loop, int64_t at) const {
    const Reach& reach = loop.reaches[at];
    return {{window.offset + reach.offset, window.shape + reach.shape, window.label + reach.label,
             window.divisor * reach.divisor},
            result + at * loop.result_step,
            index + at * loop.index_step};
  }
};

/// Calls `visit(target)` for every turn of all loops but the innermost.
template <class Visit>
HWY_INLINE void for_each_line(const Gather& job, const Visit& visit) {
  const Steps steps = job.plane_steps;
  Target plane{job.base, 0, 0};
  for (int64_t left = job.planes; left > 0; --left) {
    for (int64_t i = 0; i < std::ssize(job.loops[0].reaches); ++i) {
      const Target sheet = plane.plus(job.loops[0], i);
      for (int64_t j = 0; j < std::ssize(job.loops[1].reaches); ++j) {
        visit(sheet.plus(job.loops[1], j));
      }
    }
    plane.window.offset += steps.source;
    plane.result += steps.result;
    plane.index += steps.indices;
  }
}

/// Where in a run the vectors are that are folded together, to hide the latency of each.
template <std::size_t kCount>
using Piece = std::array<int64_t, kCount>;

/// Calls `visit(piece, access)` to cover a run. The last vectors step back to end with it.
template <bool kIsShort, class Visit>
HWY_INLINE void for_each_piece(int64_t run, const Visit& visit) {
  if constexpr (kIsShort) {
    visit(Piece<1>{0}, Short{run});
  } else {
    int64_t at = 0;
    if constexpr (HWY_TARGET != HWY_EMU128) {
      for (; at + 4 * kWidth <= run; at += 4 * kWidth) {
        visit(Piece<4>{at, at + kWidth, at + 2 * kWidth, at + 3 * kWidth}, Whole());
      }
    }
    for (; at < run; at += 2 * kWidth) {
      visit(Piece<2>{std::min(at, run - kWidth), std::min(at + kWidth, run - kWidth)}, Whole());
    }
  }
}

/// Holds copies of the job's fields: vector stores may alias anything, and would force reloads.
template <Rule kRule, class T>
class Writer {
 public:
  explicit Writer(const Gather& job)
      : result_(static_cast<T*>(job.result)),
        indices_(job.indices),
        index_bytes_(job.index_bytes),
        columns_(job.columns) {}

  template <std::size_t kCount, class Access>
  HWY_INLINE void write(std::array<Partial, kCount> folds, const Target& to,
                        const Piece<kCount>& piece, Access access) const {
    const auto each = [&](const auto& step) HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR { step(folds[v], piece[v]); });
    };
    if constexpr (kRule == Rule::Sum) {
      const Floats divisor = hn::Set(kFloats, to.window.divisor);
      if (columns_.divisors != nullptr) {
        each([&](Partial& fold, int64_t at) HWY_ATTR {
          fold.value = hn::Div(fold.value, hn::Mul(divisor, load(columns_.divisors + at)));
        });
      } else if (to.window.divisor != 1) {
        each([&](Partial& fold, int64_t) HWY_ATTR { fold.value = hn::Div(fold.value, divisor); });
      }
    }
    each([&](Partial& fold, int64_t at)
             HWY_ATTR { put_values<kRule>(access, fold.value, result_ + to.result + at); });
    if constexpr (kRule == Rule::ArgMax) {
      each([&](Partial& fold, int64_t at) HWY_ATTR {
        put_indices(access, index_of(fold, to, at), indices_ + (to.index + at) * index_bytes_,
                    index_bytes_);
      });
    }
  }

 private:
  [[nodiscard]] HWY_INLINE Labels index_of(Partial fold, const Target& to, int64_t at) const {
    Labels index = hn::Add(fold.label, hn::Set(kLabels, to.window.label));
    if (columns_.origins != nullptr) index = hn::Add(index, load(columns_.origins + at));
    if (columns_.skipped == nullptr) return index;
    const auto all_tied = hn::RebindMask(kLabels, hn::Eq(fold.value, identity<kRule>()));
    return hn::IfThenElse(all_tied, hn::Add(index, load(columns_.skipped + at)), index);
  }

  T* result_;
  std::byte* indices_;
  int index_bytes_;
  Columns columns_;
};

template <Rule kRule, class T, bool kIsStaged, bool kIsShort>
HWY_NOINLINE HWY_FLATTEN void gather_as(const Gather& job) {
  using Source = std::conditional_t<kIsStaged, float, T>;
  const Writer<kRule, T> writer(job);
  const auto* const source = static_cast<const Source*>(job.source);
  const auto shapes = job.shapes;
  const Gather::Loop loop = job.loops[2];
  const int64_t run = job.run;
  const int64_t labels_at = job.labels_at;
  const int64_t ahead = job.ahead;

  const auto fold = [&]<std::size_t kCount>(const Target& to, std::span<const Tap> taps,
                                            const Piece<kCount>& piece, auto access) HWY_ATTR {
    std::array<Partial, kCount> folds;
    const auto take = [&](const Tap& tap, bool is_first) HWY_ATTR {
      const Source* const from = source + (to.window.offset + tap.offset);
      if (!kIsStaged && ahead != 0) {
        constexpr int kPerLine = 64 / kWidth / sizeof(Source);
        unrolled<(kCount + kPerLine - 1) / kPerLine>(
            [&](int line) HWY_ATTR { fetch_ahead(from + piece[line * kPerLine], ahead); });
      }
      unrolled<kCount>([&](int v) HWY_ATTR {
        if constexpr (kRule == Rule::Match) {
          const auto is_match =
              hn::RebindMask(kFloats, hn::Eq(load_labels(from + piece[v] + labels_at),
                                             hn::Set(kLabels, to.window.label + tap.label)));
          folds[v].value = is_first ? hn::IfThenElseZero(is_match, load(from + piece[v]))
                                    : add_where(is_match, folds[v].value, load(from + piece[v]));
        } else {
          const Partial next =
              read_tap < kIsStaged &&
              kRule == Rule::ArgMax > (from + piece[v], labels_at, hn::Set(kLabels, tap.label));
          folds[v] = is_first ? next : join<kRule>(folds[v], next);
        }
      });
    };
    // An input that no window reads has no gradient.
    if (kIsStaged && taps.empty()) {
      unrolled<kCount>([&](int v) HWY_ATTR { folds[v] = {hn::Zero(kFloats), hn::Zero(kLabels)}; });
    } else {
      take(taps.front(), true);
      for (const Tap& tap : taps.subspan(1)) take(tap, false);
    }
    writer.write(folds, to, piece, access);
  };
  for_each_line(job, [&](const Target& line) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(loop.reaches); ++at) {
      const Target to = line.plus(loop, at);
      const std::span<const Tap> taps = shapes[to.window.shape];
      for_each_piece<kIsShort>(
          run, [&](const auto& piece, auto access) HWY_ATTR { fold(to, taps, piece, access); });
    }
  });
}

template <Rule kRule, class T>
HWY_NOINLINE HWY_FLATTEN void gather_in_groups_as(const Gather& job, Tap step, int group) {
  const Writer<kRule, T> writer(job);
  const auto* const source = static_cast<const float*>(job.source);
  const int64_t labels_at = job.labels_at;
  std::array<Target, kLargestGroup> targets;
  std::array<int64_t, kLargestGroup> ends{};

  const auto fold = [&]<std::size_t kCount>(int count, const Piece<kCount>& piece) HWY_ATTR {
    using Folds = std::array<Partial, kCount>;
    Folds chain;
    const auto restart = [&]() HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR { chain[v] = {identity<kRule>(), hn::Zero(kLabels)}; });
    };
    // Labels are counted from the pivot, so that they serve every window.
    const auto extend = [&](Tap tap, bool is_earlier) HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR {
        const Partial next = read_tap<kRule == Rule::ArgMax>(
            source + tap.offset + piece[v], labels_at, hn::Set(kLabels, tap.label));
        chain[v] = is_earlier ? join<kRule>(next, chain[v]) : join<kRule>(chain[v], next);
      });
    };
    const int64_t pivot = targets[count - 1].window.offset + step.offset;
    std::array<Folds, kLargestGroup> heads;
    restart();
    Tap tap{pivot, 0};
    for (int at = count - 1; at >= 0; --at) {
      while (tap.offset > targets[at].window.offset) {
        tap = {tap.offset - step.offset, tap.label - step.label};
        extend(tap, true);
      }
      unrolled<kCount>([&](int v) HWY_ATTR {
        heads[at][v].value = chain[v].value;
        if constexpr (kRule == Rule::ArgMax) heads[at][v].label = chain[v].label;
      });
    }
    restart();
    tap = {pivot, 0};
    for (int at = 0; at < count; ++at) {
      for (; tap.offset < ends[at]; tap = {tap.offset + step.offset, tap.label + step.label}) {
        extend(tap, false);
      }
      Folds folds;
      unrolled<kCount>([&](int v) HWY_ATTR { folds[v] = join<kRule>(heads[at][v], chain[v]); });
      writer.write(folds, targets[at], piece, Whole());
    }
  };
  const Gather::Loop loop = job.loops[2];
  for_each_line(job, [&](const Target& line) HWY_ATTR {
    for (int64_t first = 0; first < std::ssize(loop.reaches); first += group) {
      const int count = std::min<int64_t>(group, std::ssize(loop.reaches) - first);
      for (int at = count - 1; at >= 0; --at) {
        Reach& window = (targets[at] = line.plus(loop, first + at)).window;
        ends[at] = window.offset + std::ssize(job.shapes[window.shape]) * step.offset;
        if constexpr (kRule == Rule::ArgMax) {
          const int64_t before = (targets[count - 1].window.offset - window.offset) / step.offset;
          window.label += static_cast<int32_t>(before + 1) * step.label;
        }
      }
      for_each_piece<false>(job.run,
                            [&](const auto& piece, Whole) HWY_ATTR { fold(count, piece); });
    }
  });
}

template <Rule kRule, class T>
void gather_staged(const Gather& job) {
  job.run < kWidth ? gather_as<kRule, T, true, true>(job) : gather_as<kRule, T, true, false>(job);
}

}  // namespace

void gather(const Gather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.rule == Rule::Match) return gather_staged<Rule::Match, T>(job);
    dispatch_rule(job.rule, [&]<Rule kRule>(RuleConstant<kRule>) HWY_ATTR {
      job.is_staged ? gather_staged<kRule, T>(job) : gather_as<kRule, T, false, false>(job);
    });
  });
}

void gather_in_groups(const Gather& job, Tap step, int group) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_rule(job.rule, [&]<Rule kRule>(RuleConstant<kRule>)
                                HWY_ATTR { gather_in_groups_as<kRule, T>(job, step, group); });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

void gather(const Gather& job) { TRANSOM_DISPATCH(gather)(job); }

void gather_in_groups(const Gather& job, Tap step, int group) {
  TRANSOM_DISPATCH(gather_in_groups)(job, step, group);
}

}  // namespace transom::cpu::simd
#endif

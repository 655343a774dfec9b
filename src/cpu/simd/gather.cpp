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

/// Covers a run with pieces of `kCount` vectors, which are folded together to hide their latency.
/// The last piece steps back to end with the run, or the last vector of an only piece does.
template <int kCount>
class Pieces {
 public:
  explicit Pieces(int64_t run) : run_(run), last_vector_(std::min(run, kCount * kWidth) - kWidth) {}

  /// Where a vector is in its piece.
  HWY_INLINE int64_t operator[](int v) const {
    return v == kCount - 1 && v > 0 ? last_vector_ : v * kWidth;
  }
  /// Single vectors are for runs that are shorter than one.
  [[nodiscard]] HWY_INLINE auto access() const {
    if constexpr (kCount == 1) {
      return Short{run_};
    } else {
      return Whole();
    }
  }
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    const int64_t last = kCount == 1 ? 0 : run_ - kWidth - last_vector_;
    for (int64_t at = 0;; at = std::min(at + kCount * kWidth, last)) {
      visit(at);
      if (at == last) break;
    }
  }

 private:
  int64_t run_;
  int64_t last_vector_;
};

/// Calls `use(pieces)` with those that cover a run of a vector or more at the least cost.
template <class Use>
void dispatch_pieces(int64_t run, const Use& use) {
  if constexpr (kUnrollsFully) {
    const int64_t vectors = core::ceil_div(run, kWidth);
    // A piece costs about two thirds of a vector more than its vectors do.
    const auto cost = [&](int64_t count) {
      return core::ceil_div(vectors, count) * (3 * count + 2);
    };
    if (vectors > 2 && cost(3) < cost(4)) return use(Pieces<3>(run));
    if (vectors > 2) return use(Pieces<4>(run));
  }
  use(Pieces<2>(run));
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

  template <int kCount>
  HWY_INLINE void write(std::array<Partial, std::size_t{kCount}> folds, const Target& to,
                        const Pieces<kCount>& pieces, int64_t piece) const {
    const auto access = pieces.access();
    const auto each = [&](const auto& step) HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR { step(folds[v], piece + pieces[v]); });
    };
    if constexpr (kRule == Rule::Sum) {
      const Floats divisor = hn::Set(kFloats, to.window.divisor);
      if (columns_.divisors != nullptr) {
        each([&](Partial& fold, int64_t at) HWY_ATTR {
          fold.value = hn::Div(fold.value, hn::Mul(divisor, load(columns_.divisors + at)));
        });
      } else if (const float factor = exact_reciprocal(to.window.divisor); factor != 0) {
        each([&](Partial& fold, int64_t)
                 HWY_ATTR { fold.value = hn::Mul(fold.value, hn::Set(kFloats, factor)); });
      } else {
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

template <Rule kRule, class T, From kFrom, int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_as(const Gather& job, const Pieces<kCount> pieces) {
  constexpr bool kIsStaged = kFrom == From::Scratch;
  constexpr int kStride = kFrom == From::Pairs ? 2 : 1;
  constexpr bool kInherits = kIsStaged && kRule == Rule::ArgMax;
  using Source = std::conditional_t<kIsStaged, float, T>;
  const Writer<kRule, T> writer(job);
  const auto* const source = static_cast<const Source*>(job.source);
  const auto shapes = job.shapes;
  const Gather::Loop loop = job.loops[2];
  const int64_t labels_at = job.labels_at;
  const int64_t ahead = job.ahead;

  const auto fold = [&](const Target& to, std::span<const Tap> taps, int64_t piece) HWY_ATTR {
    const Source* const window = source + (to.window.offset + kStride * piece);
    std::array<Partial, kCount> folds;
    const auto take = [&](const Tap& tap, bool is_first) HWY_ATTR {
      const Source* const from = window + tap.offset;
      if (!kIsStaged && ahead != 0) fetch_lines(from, ahead, kStride * kCount * kWidth * sizeof(T));
      unrolled<kCount>([&](int v) HWY_ATTR {
        if constexpr (kRule == Rule::Match) {
          const auto is_match =
              hn::RebindMask(kFloats, hn::Eq(load_labels(from + pieces[v] + labels_at),
                                             hn::Set(kLabels, to.window.label + tap.label)));
          folds[v].value = is_first ? hn::IfThenElseZero(is_match, load(from + pieces[v]))
                                    : add_where(is_match, folds[v].value, load(from + pieces[v]));
        } else if constexpr (kFrom == From::Pairs) {
          const auto half = [&](int parity) HWY_ATTR -> Partial {
            return {load_alternate(from + 2 * pieces[v], parity),
                    hn::Set(kLabels, tap.label + parity)};
          };
          const Partial next = join<kRule>(half(0), half(1));
          folds[v] = is_first ? next : join<kRule>(folds[v], next);
        } else {
          const Partial next =
              read_tap<kInherits>(from + pieces[v], labels_at, hn::Set(kLabels, tap.label));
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
    writer.write(folds, to, pieces, piece);
  };
  for_each_line(job, [&](const Target& line) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(loop.reaches); ++at) {
      const Target to = line.plus(loop, at);
      const std::span<const Tap> taps = shapes[to.window.shape];
      pieces.for_each([&](int64_t piece) HWY_ATTR { fold(to, taps, piece); });
    }
  });
}

template <Rule kRule, class T, int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_in_groups_as(const Gather& job, const Pieces<kCount> pieces,
                                                  Tap step, int group) {
  const Writer<kRule, T> writer(job);
  const auto* const source = static_cast<const float*>(job.source);
  const int64_t labels_at = job.labels_at;
  std::array<Target, kLargestGroup> targets;
  std::array<int64_t, kLargestGroup> ends{};

  const auto fold = [&](int count, int64_t piece) HWY_ATTR {
    using Folds = std::array<Partial, kCount>;
    Folds chain;
    const auto restart = [&]() HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR { chain[v] = {identity<kRule>(), hn::Zero(kLabels)}; });
    };
    // Labels are counted from the pivot, so that they serve every window.
    const auto extend = [&](Tap tap, bool is_earlier) HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR {
        const Partial next = read_tap<kRule == Rule::ArgMax>(
            source + (tap.offset + piece) + pieces[v], labels_at, hn::Set(kLabels, tap.label));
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
      writer.write(folds, targets[at], pieces, piece);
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
      pieces.for_each([&](int64_t piece) HWY_ATTR { fold(count, piece); });
    }
  });
}

template <Rule kRule, class T, From kFrom>
void gather_from(const Gather& job) {
  if constexpr (kFrom == From::Scratch) {
    if (job.run < kWidth) return gather_as<kRule, T, kFrom>(job, Pieces<1>(job.run));
  }
  dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR { gather_as<kRule, T, kFrom>(job, pieces); });
}

}  // namespace

void gather(const Gather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.rule == Rule::Match) return gather_from<Rule::Match, T, From::Scratch>(job);
    dispatch_rule(job.rule, [&]<Rule kRule>(RuleConstant<kRule>) HWY_ATTR {
      if (job.from == From::Scratch) return gather_from<kRule, T, From::Scratch>(job);
      job.from == From::Pairs ? gather_from<kRule, T, From::Pairs>(job)
                              : gather_from<kRule, T, From::Tensor>(job);
    });
  });
}

void gather_in_groups(const Gather& job, Tap step, int group) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_rule(job.rule, [&]<Rule kRule>(RuleConstant<kRule>) HWY_ATTR {
      dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR {
        gather_in_groups_as<kRule, T>(job, pieces, step, group);
      });
    });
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

// The routine that folds an axis from suffixes and prefixes, at the same cost for any window.
#include <algorithm>

#include "cpu/separable/fold_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/separable/fold_scan_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/separable/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

/// Windows that share a pivot share the suffixes that end there and the prefix that starts there.
/// Nothing is ever subtracted, so a large or infinite value touches only the windows that hold it.
template <class R, bool kInBlocks>
class Scanner {
 public:
  // NOLINTNEXTLINE(*-member-init): the rest are set by `move_to`.
  explicit Scanner(const Fold& job)
      : reducer_(job),
        windows_(job.windows),
        heads_(job.heads),
        dilation_(job.how->dilation),
        source_step_(job.source.step),
        result_step_{job.result.step, job.result_labels.step},
        weight_step_(job.how->weight_step),
        suffixes_(static_cast<States*>(job.partials)),
        lookahead_(*job.lookahead) {}

  /// Takes `vectors` vectors from `at` in each of some lines, so that short runs fill a piece too.
  HWY_INLINE void move_to(const Fold& job, int64_t first_line, int64_t at, int vectors) {
    unrolled<kUnroll>([&](int v) {
      const int64_t line = std::min(first_line + v / vectors, job.lines - 1);
      const int64_t lane =
          std::max<int64_t>(std::min(at + v % vectors * R::kWidth, job.run - R::kWidth), 0);
      sources_[v] = job.source.lines[line] - job.origin * source_step_ + lane;
      results_[v] =
          Place{job.result.lines[line], job.result_labels.data ? job.result_labels.lines[line] : 0}
              .plus(lane);
    });
  }

  /// Windows `period` apart must not begin or end before the last one that had their pivot.
  HWY_INLINE void scan(int64_t first, int64_t period) {
    States prefix{};
    Finished blocks;
    int64_t prefix_taps = 0;
    int64_t last_pivot = -1;
    for (int64_t o = first; o < std::ssize(windows_); o += period) {
      const AxisWindow window = windows_[o];
      const std::int32_t head = heads_[o];
      // Taps are numbered from the pivot, so that their labels serve every window.
      const AxisWindow pivot{.start = window.start + head * dilation_,
                             .weights = window.weights + head * weight_step_};
      if (pivot.start != last_pivot) {
        keep_suffixes(pivot, head);
        prefix_taps = 0;
      }
      last_pivot = window.count > 0 ? pivot.start : -1;
      for (; prefix_taps < window.count - head; ++prefix_taps) {
        read(pivot, prefix_taps, [&](int v, State tap) TRANSOM_INLINED {
          prefix[v] = prefix_taps > 0 ? R::join(prefix[v], tap) : tap;
        });
        blocks.carry(prefix_taps + 1, ElementOf{prefix});
      }
      if constexpr (kInBlocks) {
        States whole;
        complete(blocks, prefix_taps, prefix, whole);
        write(window, head, o, whole);
      } else {
        write(window, head, o, prefix);
      }
    }
  }

 private:
  using State = typename R::State;
  using States = std::array<State, kUnroll>;
  using Finished = BlocksIf<kInBlocks, typename R::Source, kUnroll>;

  /// Leaves the block in hand as it is, since the next window adds to it.
  static HWY_INLINE void complete(const Finished& blocks, int64_t taps, const States& in_hand,
                                  States& whole) {
    expanded<kUnroll>([&](auto v) TRANSOM_INLINED { whole[v] = in_hand[v]; });
    blocks.complete(taps, ElementOf{whole});
  }

  template <class Use>
  HWY_INLINE void read(const AxisWindow& pivot, int64_t t, const Use& use) {
    const auto tap = reducer_.tap(pivot, t);
    const int64_t offset = (pivot.start + t * dilation_) * source_step_;
    lookahead_.step();
    expanded<kUnroll>([&](auto v)
                          TRANSOM_INLINED { use(v, reducer_.read(tap, sources_[v] + offset)); });
  }

  HWY_INLINE void keep_suffixes(const AxisWindow& pivot, int64_t longest) {
    States suffix{};
    Finished blocks;
    for (int64_t taps = 1; taps <= longest; ++taps) {
      read(pivot, -taps, [&](int v, State tap) TRANSOM_INLINED {
        suffix[v] = taps > 1 ? R::join(tap, suffix[v]) : tap;
        if constexpr (!kInBlocks) suffixes_[taps][v] = suffix[v];
      });
      if constexpr (kInBlocks) {
        blocks.carry(taps, ElementOf{suffix});
        complete(blocks, taps, suffix, suffixes_[taps]);
      }
    }
  }

  HWY_INLINE void write(const AxisWindow& window, int64_t head, int64_t o,
                        const States& prefix) const {
    States states;
    expanded<kUnroll>([&](auto v) TRANSOM_INLINED {
      const State& suffix = suffixes_[head][v];
      if (head == 0) {
        // An input that no window reads has no gradient.
        states[v] = window.count > 0 ? prefix[v] : State{};
      } else {
        states[v] = window.count > head ? R::join(suffix, prefix[v]) : suffix;
      }
      if constexpr (requires { typename R::Label; }) {
        states[v] = R::relabelled(states[v], reducer_.tap(window, head));
      }
    });
    reducer_.write(states, [&](int v) {
      return Place{results_[v].value + o * result_step_.value,
                   results_[v].label + o * result_step_.label};
    });
  }

  R reducer_;
  std::span<const AxisWindow> windows_;
  const std::int32_t* heads_;
  int64_t dilation_;
  int64_t source_step_;
  Place result_step_;
  std::int32_t weight_step_;
  States* suffixes_;  // By their number of taps.
  Lookahead& lookahead_;
  std::array<int64_t, kUnroll> sources_;
  std::array<Place, kUnroll> results_;
};

template <class R, bool kInBlocks = false>
HWY_NOINLINE HWY_FLATTEN void scan_lines(const Fold& job) {
  Scanner<R, kInBlocks> scanner(job);
  const int64_t period = job.how->period;
  const int vectors = std::min<int>(job.run <= R::kWidth       ? 1
                                    : job.run <= 2 * R::kWidth ? 2
                                                               : 4,
                                    kUnroll);
  for (int64_t line = 0; line < job.lines; line += kUnroll / vectors) {
    for (int64_t at = 0; at < job.run; at += vectors * R::kWidth) {
      scanner.move_to(job, line, at, vectors);
      for (int64_t phase = 0; phase < std::min<int64_t>(period, std::ssize(job.windows)); ++phase) {
        scanner.scan(phase, period);
      }
    }
  }
}

}  // namespace

void fold_scan(const Fold& job) {
  dispatch_fold(job, [&]<class R>(std::type_identity<R>) HWY_ATTR {
    if constexpr (kIsSum<R>) {
      if (job.how->in_blocks) return scan_lines<R, true>(job);
    }
    scan_lines<R>(job);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::fold_scan(const Fold& job) { TRANSOM_DISPATCH(fold_scan)(job); }
#endif

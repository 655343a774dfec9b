// The routine that folds tall windows down, in groups of rows that share their partial folds.
#include "cpu/pool/gather_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/rowwise/gather_groups_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool/gather-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

template <Reducer kReducer, class T, int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_in_groups_as(const Gather& job, const Pieces<kCount> pieces,
                                                  Tap step, int group) {
  const Writer<kReducer, T> writer(job);
  const auto* const source = static_cast<const float*>(job.source);
  const int64_t labels_at = job.labels_at;
  std::array<Target, kLargestGroup> targets;
  std::array<int64_t, kLargestGroup> ends{};

  const auto fold = [&](int count, int64_t piece) HWY_ATTR {
    using Folds = std::array<Partial, kCount>;
    Folds chain;
    const auto restart = [&]() HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR {
        chain[v] = {identity<kReducer>(), hn::Zero(kLabels)};
      });
    };
    // Labels are counted from the pivot, so that they serve every window.
    const auto extend = [&](Tap tap, bool is_earlier) HWY_ATTR {
      unrolled<kCount>([&](int v) HWY_ATTR {
        const Partial next = read_tap<kReducer == Reducer::ArgMax>(
            source + (tap.offset + piece) + pieces[v], labels_at, hn::Set(kLabels, tap.label));
        chain[v] = is_earlier ? join<kReducer>(next, chain[v]) : join<kReducer>(chain[v], next);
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
        if constexpr (kReducer == Reducer::ArgMax) heads[at][v].label = chain[v].label;
      });
    }
    restart();
    tap = {pivot, 0};
    for (int at = 0; at < count; ++at) {
      for (; tap.offset < ends[at]; tap = {tap.offset + step.offset, tap.label + step.label}) {
        extend(tap, false);
      }
      Folds folds;
      unrolled<kCount>([&](int v) HWY_ATTR { folds[v] = join<kReducer>(heads[at][v], chain[v]); });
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
        if constexpr (kReducer == Reducer::ArgMax) {
          const int64_t before = (targets[count - 1].window.offset - window.offset) / step.offset;
          window.label += static_cast<int32_t>(before + 1) * step.label;
        }
      }
      pieces.for_each([&](int64_t piece) HWY_ATTR { fold(count, piece); });
    }
  });
}

}  // namespace

void gather_in_groups(const Gather& job, Tap step, int group) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    dispatch_reducer(job.reducer, [&]<Reducer kReducer>(ReducerConstant<kReducer>) HWY_ATTR {
      dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR {
        gather_in_groups_as<kReducer, T>(job, pieces, step, group);
      });
    });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::gather_in_groups(const Gather& job, Tap step, int group) {
  TRANSOM_DISPATCH(gather_in_groups)(job, step, group);
}
#endif

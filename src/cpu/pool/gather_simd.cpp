// The routine that folds listed taps of whole pixels or lines, for `pixelwise` and `rowwise`.
#include "cpu/pool/gather_simd.hpp"

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/gather_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pool/gather-inl.hpp"
#include "cpu/simd/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// Pixels may be far apart, so each visit to one should take several cache lines.
constexpr int kLongPiece = 8;

template <Reducer kReducer, class T, From kFrom, int kPlanes = 1, bool kInBlocks = false,
          int kCount>
HWY_NOINLINE HWY_FLATTEN void gather_as(const Gather& job, const Pieces<kCount> pieces) {
  constexpr bool kIsStaged = kFrom == From::Scratch;
  constexpr int kStride = kFrom == From::Pairs ? 2 : 1;
  constexpr bool kInherits = kIsStaged && kReducer == Reducer::ArgMax;
  using Source = std::conditional_t<kIsStaged, float, T>;
  const Writer<kReducer, T> writer(job);
  const auto* const source = static_cast<const Source*>(job.source);
  const auto shapes = job.shapes;
  const Gather::Loop loop = job.loops[2];
  const int64_t labels_at = job.labels_at;
  const int64_t ahead = job.ahead;
  const int64_t plane_step = job.plane_steps.source;
  constexpr bool kAlternates = std::is_same_v<Source, BFloat16> && kCount == kLongPiece;
  constexpr int kFolds = kPlanes * kCount;

  const auto fold = [&](const Target& to, std::span<const Tap> taps, int64_t piece) HWY_ATTR {
    const Source* const window = source + (to.window.offset + kStride * piece);
    std::array<Partial, kFolds> folds;
    const auto take = [&](const Tap& tap, bool is_first) HWY_ATTR {
      const auto plane = [&](int at) { return window + tap.offset + at * plane_step; };
      if (!kIsStaged && ahead != 0) {
        unrolled<kPlanes>([&](int at) HWY_ATTR {
          fetch_lines(plane(at), ahead, kStride * kCount * kWidth * sizeof(T));
        });
      }
      unrolled<kFolds>([&](int v) HWY_ATTR {
        const Source* const from = plane(v / kCount) + kStride * pieces[v % kCount];
        if constexpr (kAlternates) {
          const Floats next = load_alternate(plane(0) + v / 2 * 2 * kWidth, v % 2);
          folds[v].value = is_first ? next : join_values<kReducer>(folds[v].value, next);
        } else if constexpr (kFrom == From::Pairs) {
          const auto half = [&](int parity) HWY_ATTR -> Partial {
            return {load_woven(from, parity), hn::Set(kLabels, tap.label + parity)};
          };
          const Partial next = join<kReducer>(half(0), half(1));
          folds[v] = is_first ? next : join<kReducer>(folds[v], next);
        } else {
          const Partial next = read_tap<kInherits>(from, labels_at, hn::Set(kLabels, tap.label));
          folds[v] = is_first ? next : join<kReducer>(folds[v], next);
        }
      });
    };
    // An input that no window reads has no gradient.
    if (kIsStaged && taps.empty()) {
      unrolled<kFolds>([&](int v) HWY_ATTR { folds[v] = {hn::Zero(kFloats), hn::Zero(kLabels)}; });
    } else {
      take(taps.front(), true);
      BlocksIf<kInBlocks, float, kFolds> blocks;
      int64_t terms = 1;
      for (const Tap& tap : taps.subspan(1)) {
        take(tap, false);
        blocks.carry(++terms, ValueOf{folds});
      }
      blocks.complete(terms, ValueOf{folds});
    }
    if constexpr (kFrom == From::Pairs) {
      unrolled<kFolds>([&](int v) HWY_ATTR { folds[v] = unwoven<T>(folds[v]); });
    }
    writer.template write<kAlternates>(folds, to, pieces, piece);
  };
  for_each_line<kPlanes>(job, [&](const Target& line) HWY_ATTR {
    Target place = line;
    for (const Reach& reach : loop.reaches) {
      const Target to{line.window.plus(reach), place.result, place.index};
      place.result += loop.result_step;
      place.index += loop.index_step;
      const std::span<const Tap> taps = shapes[to.window.shape];
      pieces.for_each([&](int64_t piece) HWY_ATTR { fold(to, taps, piece); });
    }
  });
}

template <Reducer kReducer, class T, From kFrom, bool kInBlocks = false>
void gather_from(const Gather& job);

/// Planes side by side share the work of finding each window, which for short runs is most of it.
template <Reducer kReducer, class T, From kFrom>
void gather_in_bundles(const Gather& job) {
  gather_as<kReducer, T, kFrom, kBundle>(job, Pieces<2>(job.run));
  const Gather rest = after_bundles<T>(job);
  if (rest.planes > 0) gather_from<kReducer, T, kFrom>(rest);
}

template <Reducer kReducer, class T, From kFrom, bool kInBlocks>
void gather_from(const Gather& job) {
  if constexpr (kFrom == From::Scratch) {
    if (job.run < kWidth) return gather_as<kReducer, T, kFrom>(job, Pieces<1>(job.run));
  }
  if constexpr (kUnrollsFully && kFrom != From::Tensor && !has_labels(kReducer)) {
    const int64_t vectors = core::ceil_div(job.run, kWidth);
    if (job.planes >= kBundle && (vectors <= 2 || vectors == 4))
      return gather_in_bundles<kReducer, T, kFrom>(job);
  }
  if constexpr (kUnrollsFully && kFrom == From::Tensor && !has_labels(kReducer)) {
    if (job.run % (kLongPiece * kWidth) == 0) {
      return gather_as<kReducer, T, kFrom, 1, kInBlocks>(job, Pieces<kLongPiece>(job.run));
    }
  }
  dispatch_pieces(job.run, [&](auto pieces) HWY_ATTR {
    gather_as<kReducer, T, kFrom, 1, kInBlocks>(job, pieces);
  });
}

}  // namespace

void gather(const Gather& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    if (job.in_blocks) return gather_from<Reducer::Sum, T, From::Tensor, true>(job);
    dispatch_reducer(job.reducer, [&]<Reducer kReducer>(ReducerConstant<kReducer>) HWY_ATTR {
      if (job.from == From::Scratch) return gather_from<kReducer, T, From::Scratch>(job);
      job.from == From::Pairs ? gather_from<kReducer, T, From::Pairs>(job)
                              : gather_from<kReducer, T, From::Tensor>(job);
    });
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::gather(const Gather& job) { TRANSOM_DISPATCH(gather)(job); }
#endif

// The loops and stores shared by the routines that pool windows from a list of taps.
#if defined(TRANSOM_CPU_POOL_GATHER_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_POOL_GATHER_INL_HPP
#undef TRANSOM_CPU_POOL_GATHER_INL_HPP
#else
#define TRANSOM_CPU_POOL_GATHER_INL_HPP
#endif

#include <algorithm>

#include "cpu/pool/gather_simd.hpp"
#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

/// A window, and where its result goes.
struct Target {
  Reach window;
  int64_t result;
  int64_t index;

  [[nodiscard]] HWY_INLINE Target plus(const Gather::Loop& loop, int64_t at) const {
    return {window.plus(loop.reaches[at]), result + at * loop.result_step,
            index + at * loop.index_step};
  }
};

/// Calls `visit(target)` for every turn of all loops but the innermost, in every `kPlanes`th plane.
template <int kPlanes = 1, class Visit>
HWY_INLINE void for_each_line(const Gather& job, const Visit& visit) {
  const Steps steps = job.plane_steps;
  Target plane{job.base, 0, 0};
  for (int64_t left = job.planes; left >= kPlanes; left -= kPlanes) {
    for (int64_t i = 0; i < std::ssize(job.loops[0].reaches); ++i) {
      const Target sheet = plane.plus(job.loops[0], i);
      for (int64_t j = 0; j < std::ssize(job.loops[1].reaches); ++j) {
        visit(sheet.plus(job.loops[1], j));
      }
    }
    plane.window.offset += kPlanes * steps.source;
    plane.result += kPlanes * steps.result;
    plane.index += kPlanes * steps.indices;
  }
}

/// The job of the planes that do not fill a bundle.
template <class T, int kPlanes = kBundle>
Gather after_bundles(Gather job) {
  const int64_t bundled = job.planes - job.planes % kPlanes;
  job.planes -= bundled;
  if (job.planes == 0) return job;
  job.base.offset += bundled * job.plane_steps.source;
  job.result = static_cast<T*>(job.result) + bundled * job.plane_steps.result;
  if (job.indices != nullptr) job.indices += bundled * job.plane_steps.indices * job.index_bytes;
  return job;
}

/// Covers a run with pieces of `kCount` vectors, which are folded together to hide their latency.
/// The last piece steps back to end with the run, or the last vector of an only piece does.
template <int kCount>
class Pieces {
 public:
  explicit Pieces(int64_t run)
      : run_(run), last_vector_(kCount == 1 ? 0 : std::min(run, kCount * kWidth) - kWidth) {}

  /// Where a vector is in its piece.
  HWY_INLINE int64_t operator[](int v) const { return v == kCount - 1 ? last_vector_ : v * kWidth; }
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
template <Reducer kReducer, class T>
class Writer {
 public:
  explicit Writer(const Gather& job)
      : result_(static_cast<T*>(job.result)),
        indices_(job.indices),
        index_bytes_(job.index_bytes),
        columns_(job.columns),
        plane_step_(job.plane_steps.result) {}

  /// `folds` has a piece for each of some planes in turn. With labels there is one plane.
  /// With `kAlternates`, each two of them are the even and the odd elements of two vectors.
  template <bool kAlternates = false, std::size_t kFolds, int kCount>
  HWY_INLINE void write(std::array<Partial, kFolds> folds, const Target& to,
                        const Pieces<kCount>& pieces, int64_t piece) const {
    const auto access = pieces.access();
    const auto each = [&](const auto& step) HWY_ATTR {
      unrolled<kFolds>([&](int v) HWY_ATTR { step(folds[v], piece + pieces[v % kCount]); });
    };
    if constexpr (kReducer == Reducer::Sum) {
      with_division(to.window.divisor, columns_.divisors, [&](const auto& divide) HWY_ATTR {
        each([&](Partial& fold, int64_t at) HWY_ATTR { fold.value = divide(fold.value, at); });
      });
    }
    unrolled<kFolds>([&](int v) HWY_ATTR {
      T* const plane = result_ + (to.result + piece) + v / kCount * plane_step_;
      if constexpr (kAlternates) {
        if (v % 2 == 0)
          put_alternate<kReducer>(folds[v].value, folds[v + 1].value, plane + v * kWidth);
      } else {
        put_values<kReducer>(access, folds[v].value, plane + pieces[v % kCount]);
      }
    });
    if constexpr (kReducer == Reducer::ArgMax) {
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
    const auto all_tied = hn::RebindMask(kLabels, hn::Eq(fold.value, identity<kReducer>()));
    return hn::IfThenElse(all_tied, hn::Add(index, load(columns_.skipped + at)), index);
  }

  T* result_;
  std::byte* indices_;
  int index_bytes_;
  Columns columns_;
  int64_t plane_step_;
};

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

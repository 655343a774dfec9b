// Long sums, in blocks that are added pairwise.
#if defined(TRANSOM_CPU_SIMD_BLOCKS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SIMD_BLOCKS_INL_HPP
#undef TRANSOM_CPU_SIMD_BLOCKS_INL_HPP
#else
#define TRANSOM_CPU_SIMD_BLOCKS_INL_HPP
#endif

#include <array>
#include <bit>
#include <cstdint>

#include "cpu/simd/blocks.hpp"
#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

/// Holds the finished blocks of `kCount` vectors of sums. The caller has the block in hand, where
/// `sum(v)` refers to a vector, and the count of terms, so that both stay in registers. Nothing is
/// subtracted, so an infinity stays one, and a sum of one block has the bits of a plain one.
template <class T, int kCount>
class Blocks {
 public:
  /// Call after each term. If that was the last of a block, it takes the block and starts another.
  template <class Sum>
  HWY_INLINE void carry(int64_t terms, const Sum& sum) {
    if (HWY_LIKELY(terms % kBlockTerms != 0)) return;
    const int level = std::countr_zero(blocks_in(terms));
    for (int below = 0; below < level; ++below) add_level(below, sum);
    expanded<kCount>([&](auto v) TRANSOM_INLINED {
      levels_[level][v] = sum(v);
      sum(v) = hn::Set(Tag<T>(), -0.0F);  // Unlike +0, it changes no term that is added to it.
    });
  }

  /// Adds the finished blocks to the one in hand.
  template <class Sum>
  HWY_INLINE void complete(int64_t terms, const Sum& sum) const {
    for (std::uint32_t left = blocks_in(terms); left != 0; left &= left - 1) {
      add_level(std::countr_zero(left), sum);
    }
  }

 private:
  static std::uint32_t blocks_in(int64_t terms) {
    return static_cast<std::uint32_t>(terms / kBlockTerms);
  }

  template <class Sum>
  HWY_INLINE void add_level(int level, const Sum& sum) const {
    expanded<kCount>([&](auto v) TRANSOM_INLINED { sum(v) = hn::Add(levels_[level][v], sum(v)); });
  }

  /// Level n is the sum of 2^n blocks, if that bit of their number is set. Taps count in 32 bits.
  std::array<std::array<Vector<T>, kCount>, 32 - std::countr_zero(unsigned{kBlockTerms})> levels_;
};

/// Stands in for Blocks in maxima and short sums.
struct NoBlocks {
  template <class Sum>
  static HWY_INLINE void carry(int64_t /*terms*/, const Sum& /*sum*/) {}
  template <class Sum>
  static HWY_INLINE void complete(int64_t /*terms*/, const Sum& /*sum*/) {}
};

template <bool kInBlocks, class T, int kCount>
using BlocksIf = std::conditional_t<kInBlocks, Blocks<T, kCount>, NoBlocks>;

/// The `sum` of Blocks, for an array of vectors.
template <class Vectors>
struct ElementOf {
  Vectors& vectors;

  HWY_INLINE auto& operator()(int v) const { return vectors[v]; }
};

template <class Vectors>
ElementOf(Vectors&) -> ElementOf<Vectors>;

/// The same for an array of Partial.
template <class Partials>
struct ValueOf {
  Partials& partials;

  HWY_INLINE auto& operator()(int v) const { return partials[v].value; }
};

template <class Partials>
ValueOf(Partials&) -> ValueOf<Partials>;

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Sums whose error does not grow with their length. A planner asks for them with kLongSums, where
// plain additions could exceed the error bound; see planners/sums.hpp.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace transom::cuda {

/// Kahan's sum of doubles.
class Compensated {
 public:
  Compensated() = default;
  TRANSOM_INLINE Compensated(double first) : sum_(first), excess_(0) {}

  TRANSOM_INLINE operator double() const { return sum_; }

  TRANSOM_INLINE Compensated& operator+=(double term) {
    const double corrected = term - excess_;
    const double sum = sum_ + corrected;
    const double excess = (sum - sum_) - corrected;
    excess_ = excess - excess == 0 ? excess : 0;  // Or an infinite sum would turn into NaN.
    sum_ = sum;
    return *this;
  }

 private:
  double sum_;
  double excess_;
};

/// Sums any number of Ts to within a few roundings of a Real<T>, and bytes exactly.
template <class T>
using LongSum = Either<kSame<T, double>, Compensated, double>;

template <class Config, class T = typename Config::Element>
using SumOf = Either<Config::kLongSums, LongSum<T>, Real<T>>;

/// A sum for inner loops, since most GPUs are slow at doubles. Terms are added to `block`, which
/// end_block() moves to a LongSum. Unless `kLong`, the block is the whole sum.
template <class Number, bool kLong>
class BlockedSum {
 public:
  Number block;

  TRANSOM_INLINE void start_at(Number first) {
    block = first;
    if constexpr (kLong) earlier_ = -0.0;  // Adding to -0 changes nothing, not even -0.
  }

  TRANSOM_INLINE void end_block() {
    if constexpr (kLong) {
      earlier_ += block;
      block = -0.0;
    }
  }

  TRANSOM_INLINE Number total() const {
    if constexpr (kLong) {
      return static_cast<Number>(earlier_) + block;
    } else {
      return block;
    }
  }

 private:
  LongSum<Number> earlier_;
};

/// Rounds half to even. A float quotient of many bytes could be rounded onto a tie.
TRANSOM_INLINE unsigned char mean_of_bytes(Long sum, Long count) {
  const Long whole = sum / count;
  return whole + (2 * (sum - whole * count) + whole % 2 > count ? 1 : 0);
}

}  // namespace transom::cuda

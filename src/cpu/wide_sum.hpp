// Scalar sums that stay accurate at any length.
#pragma once

#include <cmath>
#include <type_traits>

namespace transom::cpu {

/// Kahan's sum: what one addition rounds off goes into the next.
class CompensatedSum {
 public:
  CompensatedSum& operator+=(double term) {
    const double corrected = term - excess_;
    const double next = sum_ + corrected;
    const double excess = (next - sum_) - corrected;
    excess_ = std::isfinite(excess) ? excess : 0;  // Or an infinite sum would turn into NaN.
    sum_ = next;
    return *this;
  }

  explicit operator double() const { return sum_; }

 private:
  double sum_ = 0;
  double excess_ = 0;
};

/// For results of type T.
template <class T>
using WideSum = std::conditional_t<std::is_same_v<T, double>, CompensatedSum, double>;

}  // namespace transom::cpu

// Seeded problems, layouts and data. The same seed gives the same ones on any platform.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "support/array.hpp"
#include "transom/operators.hpp"

namespace transom::test {

struct Case {
  Operator op;
  DType dtype;
  Dims shape;
};

enum class Kind { MaxPool, AvgPool, AdaptiveMaxPool, AdaptiveAvgPool, Nearest, Filter };

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class T>
  T choose(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }

  DType floating_dtype();
  /// The arguments may be invalid together.
  Case problem(Kind kind);
  /// Dense, cropped, stepped, permuted or reversed; and if it is only read, also broadcast.
  TensorSpec layout(DType dtype, const Dims& shape, bool is_written);

  Array array(const TensorSpec& spec);
  /// `has_ties` draws from few values, with zeros of both signs, infinities and NaN.
  Array filled(const TensorSpec& spec, bool has_ties = false);

 private:
  Dims shape(int rank, bool may_be_unbatched);
  template <class Pool>
  Pool sliding(int rank, const Dims& shape);
  std::int64_t output_size(std::int64_t in);
  Interpolate resize(int rank, const Dims& shape, Kind kind);
  double value(DType dtype, std::int64_t rarity_of_specials);

  std::mt19937_64 engine_;
};

}  // namespace transom::test

// Checks an operator and its gradient, on seeded values in chosen layouts.
#pragma once

#include <functional>

#include "support/random.hpp"

namespace transom::test {

/// Gives the layout of a tensor of some dtype and shape.
using Layout = std::function<TensorSpec(DType, const Dims&)>;

/// Runs every kernel of both passes against the reference. The input and the output's gradient
/// have that layout. Maxima must keep flat indices or none.
void expect_both_passes(const Case& problem, const Layout& layout, Random& random);

}  // namespace transom::test

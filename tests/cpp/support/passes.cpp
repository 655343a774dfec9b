#include "support/passes.hpp"

#include <optional>

#include "core/check.hpp"
#include "core/parameters.hpp"
#include "support/checks.hpp"

namespace transom::test {

void expect_both_passes(const Case& problem, const Layout& layout, Random& random) {
  const auto& [op, dtype, shape] = problem;
  const bool selects = core::selects(core::record_of(op).reduction);
  const Reference reference(op, shape, dtype);
  const Array input = random.filled(layout(dtype, shape), selects && random.one_in(2));
  SCOPED_TRACE(core::concat(name_of(op), ' ', dtype, ' ', shape, " with strides ",
                            input.spec().strides, " to ", reference.output_shape()));
  const Values values = input.values();
  const Plan forward = Plan::forward(op, input.spec());
  const Values winners = forward.indices() ? reference.indices(values, Indices::Flat) : Values{};
  expect_from_every_kernel(forward, {.source = input.data()}, reference.forward(values),
                           forward.indices() ? &winners : nullptr);
  if (!is_floating(dtype) || (selects && !forward.indices())) return;

  SCOPED_TRACE("in the gradient");
  const Array upstream = random.filled(layout(dtype, reference.output_shape()));
  const Plan backward = Plan::backward(op, input.spec(), upstream.spec());
  std::optional<Array> indices;
  if (selects) indices.emplace(*backward.indices()).assign(winners);
  expect_from_every_kernel(
      backward, {.source = upstream.data(), .indices = indices ? indices->data() : nullptr},
      reference.backward(values, upstream.values()));
}

}  // namespace transom::test

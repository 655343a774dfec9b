#include "support/checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "core/planned.hpp"
#include "cpu/runtime/simd_target.hpp"

namespace transom::test {
namespace {

const char* setting(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it.
}

bool is_identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

void run_and_check(const Plan& plan, Buffers buffers, const Context& context, Array::Against edge,
                   Expected& expected, const Values* expected_indices) {
  const Array result(plan.result(), edge);
  buffers.result = result.data();
  std::optional<Array> indices;
  if (expected_indices != nullptr) buffers.indices = indices.emplace(*plan.indices(), edge).data();
  plan.run(buffers, context);
  ASSERT_TRUE(matches(result, expected)) << plan.explain();
  if (indices) {
    Values wanted = *expected_indices;
    if (indices->spec().dtype == DType::UInt8) std::ranges::replace(wanted, -1, 255);
    ASSERT_TRUE(matches(*indices, {wanted, {}})) << "in the indices\n" << plan.explain();
  }
  // From now on this kernel must repeat itself.
  if (!expected.slack.empty()) expected = {result.values(), {}};
}

}  // namespace

void KernelTest::SetUp() {
  const char* wanted = setting("TRANSOM_CPU_TARGET");
  const auto is_wanted = [&](cpu::simd::Target target) { return name_of(target) == wanted; };
  if (wanted != nullptr && std::ranges::none_of(cpu::simd::runnable_targets(), is_wanted)) {
    GTEST_SKIP() << "this machine cannot run " << wanted;
  }
}

int KernelTest::rounds(int usual) {
  const char* percent = setting("TRANSOM_TEST_EFFORT");
  return percent == nullptr ? usual : std::max(usual * std::stoi(percent) / 100, 1);
}

testing::AssertionResult matches(const Array& actual, const Expected& expected) {
  if (!actual.has_intact_gaps()) return testing::AssertionFailure() << "wrote between elements";
  const Values values = actual.values();
  if (values.size() != expected.values.size()) return testing::AssertionFailure() << "wrong size";
  const DType dtype = actual.spec().dtype;
  for (std::size_t at = 0; at < values.size(); ++at) {
    const double wanted = expected.values[at];
    if (is_identical(values[at], wanted)) continue;
    if (!expected.slack.empty() && std::isfinite(wanted)) {
      const double slack = expected.slack[at];
      const double rounding =
          std::max((std::abs(wanted) + slack) * epsilon_of(dtype), tiniest_of(dtype)) / 2;
      if (std::abs(values[at] - wanted) <= slack + rounding) continue;
    }
    return testing::AssertionFailure()
           << "element " << at << " is " << values[at] << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

Context pretend_threads(int threads) {
  const ParallelFor in_turn = [](std::int64_t begin, std::int64_t end, std::int64_t /*grain*/,
                                 void (*body)(std::int64_t, std::int64_t, void*), void* state) {
    for (std::int64_t at = begin; at < end; ++at) body(at, at + 1, state);
  };
  return {.parallel_for = in_turn, .threads = threads};
}

void expect_from_every_kernel(const Plan& plan, const Buffers& inputs, const Expected& result,
                              const Values* indices) {
  for (const auto& [kernel, estimate] :
       core::candidates_for(core::Planned::of(plan).call.problem)) {
    if (!estimate.can_run()) continue;
    const Plan standard = *core::Planned::of(plan).with(*kernel, 0);
    Expected expected = result;
    for (const Plan& variant : core::Planned::of(standard).variants()) {
      run_and_check(variant, inputs, {}, Array::Against::End, expected, indices);
      if (testing::Test::HasFatalFailure()) return;
    }
    if (kernel->name == "general") continue;  // It has no tiles for a thread count to change.
    run_and_check(standard, inputs, pretend_threads(7), Array::Against::Start, expected, indices);
  }
}

}  // namespace transom::test

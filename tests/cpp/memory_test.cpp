// The bounds on what is kept between calls.
#include <gtest/gtest.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/plan_cache.hpp"
#include "cpu/runtime/scratch.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using core::kPlanCacheBytes;

/// Claims tables of some size.
class Ballast final : public core::Program {
 public:
  explicit Ballast(std::size_t bytes) : bytes_(bytes) {}
  void run(const Buffers& /*buffers*/, const Context& /*context*/) const override {}
  [[nodiscard]] std::size_t table_bytes() const override { return bytes_; }

 private:
  std::size_t bytes_;
};

core::PlanKey key_of(std::int64_t number) {
  core::PlanKey key;
  key.add(number);
  return key;
}

std::weak_ptr<const core::Planned> remember(std::int64_t number, std::size_t bytes) {
  const auto plan = std::make_shared<core::Planned>();
  plan->program = std::make_unique<Ballast>(bytes);
  core::remember_plan(key_of(number), plan);
  return plan;
}

TEST(Memory, ThePlanUsedLongestAgoMakesRoom) {
  constexpr std::size_t kBytes = kPlanCacheBytes / 5;
  cache_clear();
  const auto first = remember(1, kBytes);
  remember(2, kBytes);
  const auto second = remember(2, kBytes);  // Counts in place of the last.
  ASSERT_NE(core::find_plan(key_of(1)), nullptr);
  const auto third = remember(3, kBytes);
  EXPECT_FALSE(first.expired());
  EXPECT_TRUE(second.expired());
  EXPECT_FALSE(third.expired());
}

TEST(Memory, APlanLargerThanTheCacheIsNotKeptAndDropsNoOther) {
  const auto small = remember(1, 0);
  EXPECT_TRUE(remember(2, kPlanCacheBytes).expired());
  EXPECT_FALSE(small.expired());
}

TEST(Memory, AThreadKeepsOnlySoMuchScratch) {
  {
    cpu::Scratch scratch;
    for (int use = 0; use < cpu::Scratch::kUseCount; ++use) scratch[use].reserve(1 << 20);
  }
  cpu::Scratch scratch;
  std::int64_t kept = 0;
  for (int use = 0; use < cpu::Scratch::kUseCount; ++use) kept += scratch[use].capacity();
  EXPECT_GT(kept, 0);
  EXPECT_LE(kept, cpu::kMostKeptScratch);
}

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
std::int64_t allocated_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

/// Several copies, since the allocator counts the few small blocks that it keeps at hand as used.
void expect_counted(const Plan& plan) {
  constexpr std::int64_t kCopies = 8;
  const core::Planned& planned = core::Planned::of(plan);
  for (const core::Kernel& kernel : core::backend_for(DeviceType::Cpu).kernels()) {
    if (!kernel.estimate(planned.call.problem).can_run()) continue;
    const std::int64_t before = allocated_bytes();
    std::vector<Plan> copies;
    while (std::ssize(copies) < kCopies) copies.push_back(*planned.with(kernel, 0));
    const std::int64_t each = (allocated_bytes() - before) / kCopies;
    const std::size_t tables = core::Planned::of(copies[0]).program->table_bytes();
    // Large blocks are rounded up to pages.
    EXPECT_LE(each, static_cast<std::int64_t>(core::kBytesPerPlan + tables + tables / 32))
        << copies[0].explain();
  }
}

TEST(Memory, EveryKernelCountsItsTables) {
  for (const Operator& op : std::initializer_list<Operator>{
           MaxPool{.kernel_size = {3}, .stride = {2}, .indices = Indices::Offsets},
           AvgPool{.kernel_size = {3}, .stride = {1}}, AdaptiveAvgPool{2, {1, 1777}},
           Interpolate{.scale_factor = {1.3}},
           Interpolate{.scale_factor = {1.3}, .mode = Mode::Bilinear}}) {
    for (const TensorSpec& input : {contiguous(DType::Float32, {1, 4, 50, 3000}),
                                    channels_last(DType::Float32, {1, 16, 2000, 2000})}) {
      const Plan forward = Plan::forward(op, input);
      expect_counted(forward);
      expect_counted(Plan::backward(op, input, forward.result()));
    }
  }
}
#endif

}  // namespace
}  // namespace transom::test

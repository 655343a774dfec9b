// The plans in memory, found by their raw arguments, so that a hit repeats no check.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/planned.hpp"

namespace transom::core {

/// A call's arguments as words, built on the stack.
class PlanKey {
 public:
  // NOLINTNEXTLINE(*-member-init): only the words that are added are read.
  PlanKey() {}  // NOLINT(modernize-use-equals-default)

  void add(std::int64_t word) { words_.at(size_++) = word; }
  void add(const Operator& op);
  void add(const InterpolateCrossEntropy& op);
  void add(const InterpolateArgmax& op);
  void add(const TensorSpec* spec);
  void add(const PlanOptions& options);

  [[nodiscard]] std::span<const std::int64_t> words() const { return {words_.data(), size_}; }
  [[nodiscard]] std::uint64_t hash() const;

 private:
  // The longest key has six tensors and an operator, with full lists.
  std::array<std::int64_t, 160> words_;
  std::size_t size_ = 0;
};

inline constexpr std::size_t kPlanCacheCapacity = 1024;
/// Plans that have served one call. Where sizes never recur, keeping few lets each new plan reuse
/// memory that is still in the processor's cache, which saves a third of its time.
inline constexpr std::size_t kMostNewcomers = 32;
inline constexpr std::size_t kPlanCacheBytes = std::size_t{64} << 20U;
/// What a plan counts for besides its program's tables.
inline constexpr std::size_t kBytesPerPlan = std::size_t{8} << 10U;

/// Both are thread-safe. Beyond any limit, the plans that were used longest ago are dropped. A call
/// that is planned a second time is no newcomer. A plan that is too large by itself is not kept.
std::shared_ptr<const Planned> find_plan(const PlanKey& key);
void remember_plan(const PlanKey& key, std::shared_ptr<const Planned> plan);

}  // namespace transom::core

// A call's key, and the cache that keeps the plans that were used last.
#include "core/plan_cache.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <list>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "core/fork_safe_mutex.hpp"
#include "core/parameters.hpp"

namespace transom {
namespace core {
namespace {

template <class T>
void add_field(PlanKey& key, const T& value) {
  key.add(static_cast<std::int64_t>(value));
}

void add_field(PlanKey& key, double value) { key.add(std::bit_cast<std::int64_t>(value)); }

template <class T>
void add_field(PlanKey& key, const std::optional<T>& value) {
  add_field(key, value.has_value());
  if (value) add_field(key, *value);
}

template <class T>
void add_field(PlanKey& key, const SmallList<T>& list) {
  add_field(key, list.size());
  for (const T& value : list) add_field(key, value);
}

void add_field(PlanKey& key, const Padding& padding) {
  const auto& [form, before, after] = padding;
  add_field(key, form);
  add_field(key, before);
  add_field(key, after);
}

template <class... Fields>
void add_fields(PlanKey& key, const Fields&... fields) {
  (add_field(key, fields), ...);
}

template <class Op>
void add_operator(PlanKey& key, const Op& op) {
  if constexpr (HasRank<Op>) add_field(key, op.rank);
  for_each_parameter(op, [&](auto /*parameter*/, const auto& member) { add_field(key, member); });
}

struct Cache {
  struct Entry {
    std::uint64_t hash;
    std::vector<std::int64_t> key;
    std::shared_ptr<const Planned> plan;
    std::size_t bytes;
    bool has_recurred = false;
  };
  using Entries = std::list<Entry>;

  Entries& list_of(const Entry& entry) { return entry.has_recurred ? recurring : newcomers; }

  void drop(Entries::iterator entry, Entries& dropped) {
    by_hash.erase(entry->hash);
    bytes -= entry->bytes;
    dropped.splice(dropped.end(), list_of(*entry), entry);
  }

  /// Whether this call was planned before, unless another has taken its slot since.
  bool was_planned(std::uint64_t hash) {
    const auto part = static_cast<std::uint16_t>(hash >> 48U | 1U);
    return std::exchange(planned_hashes[(hash >> 32U) % planned_hashes.size()], part) == part;
  }

  // Each has the plan that was used last first.
  Entries recurring;
  Entries newcomers;
  std::unordered_map<std::uint64_t, Entries::iterator> by_hash;
  std::array<std::uint16_t, 4 * kPlanCacheCapacity> planned_hashes{};
  std::size_t bytes = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;
};

/// Tables of ever new sizes leave gaps in the heap, which can come to as much again.
std::size_t resident_bytes(const Planned& plan) {
  return kBytesPerPlan + (plan.program ? 2 * plan.program->table_bytes() : 0);
}

// Never destroyed: other threads may still make calls while the process exits.
Cache& cache() {
  static auto* const instance = new Cache;
  return *instance;
}

}  // namespace

void PlanKey::add(const Operator& op) {
  add_field(*this, op.index());
  std::visit([this](const auto& arguments) { add_operator(*this, arguments); }, op);
}

void PlanKey::add(const InterpolateCrossEntropy& op) {
  const auto& [mode, align_corners, ignore_index, reduction, smoothing, keeps_statistics] = op;
  add_fields(*this, mode, align_corners, ignore_index, reduction, smoothing, keeps_statistics);
}

void PlanKey::add(const InterpolateArgmax& op) {
  const auto& [size, scale_factor, mode, align_corners, dtype] = op;
  add_fields(*this, size, scale_factor, mode, align_corners, dtype);
}

void PlanKey::add(const TensorSpec* spec) {
  add_field(*this, spec != nullptr);
  if (spec == nullptr) return;
  add_fields(*this, spec->dtype, spec->device.type, spec->device.index, spec->shape, spec->strides);
}

void PlanKey::add(const PlanOptions& options) {
  add(options.result);
  add(options.indices);
  add_field(*this, options.kernel.size());
  if (options.kernel.empty()) return;
  std::array<std::int64_t, 4> name{};  // No kernel's name is longer.
  std::memcpy(name.data(), options.kernel.data(), std::min(options.kernel.size(), sizeof name));
  for (const std::int64_t word : name) add(word);
}

std::uint64_t PlanKey::hash() const {
  // The products are independent of each other, so they overlap in the pipeline.
  std::uint64_t sum = 0;
  std::uint64_t factor = 0x9e3779b97f4a7c15;
  for (const std::int64_t word : words()) {
    sum = std::rotl(sum, 7) + static_cast<std::uint64_t>(word) * factor;
    factor += 0xd1b54a32d192ed02;
  }
  return sum;
}

std::shared_ptr<const Planned> find_plan(const PlanKey& key) {
  const std::uint64_t hash = key.hash();
  const std::lock_guard lock(fork_safe_mutex<Cache>());
  Cache& plans = cache();
  const auto found = plans.by_hash.find(hash);
  if (found == plans.by_hash.end() || !std::ranges::equal(found->second->key, key.words())) {
    ++plans.misses;
    return nullptr;
  }
  ++plans.hits;
  plans.recurring.splice(plans.recurring.begin(), plans.list_of(*found->second), found->second);
  found->second->has_recurred = true;
  return found->second->plan;
}

void remember_plan(const PlanKey& key, std::shared_ptr<const Planned> plan) {
  const std::size_t bytes = resident_bytes(*plan);
  if (bytes > kPlanCacheBytes) return;
  const std::uint64_t hash = key.hash();
  Cache::Entries entry;
  entry.push_back({hash, {key.words().begin(), key.words().end()}, std::move(plan), bytes});
  Cache::Entries dropped;  // Freed once the lock is released.

  const std::lock_guard lock(fork_safe_mutex<Cache>());
  Cache& plans = cache();
  if (const auto found = plans.by_hash.find(hash); found != plans.by_hash.end()) {
    plans.drop(found->second, dropped);
  }
  plans.by_hash.emplace(hash, entry.begin());
  entry.front().has_recurred = plans.was_planned(hash);
  Cache::Entries& list = plans.list_of(entry.front());
  list.splice(list.begin(), entry);
  plans.bytes += bytes;
  const auto drop_oldest = [&](Cache::Entries& of) { plans.drop(std::prev(of.end()), dropped); };
  if (plans.newcomers.size() > kMostNewcomers) drop_oldest(plans.newcomers);
  if (plans.by_hash.size() > kPlanCacheCapacity) drop_oldest(plans.recurring);
  // The plan that was just added stays, so that a repeat of its call finds it.
  const std::size_t spared = &list == &plans.newcomers ? 1 : 0;
  while (plans.bytes > kPlanCacheBytes) {
    drop_oldest(plans.newcomers.size() > spared ? plans.newcomers : plans.recurring);
  }
}

}  // namespace core

CacheInfo cache_info() {
  CacheInfo info;
  for (const core::Backend* backend : core::all_backends()) {
    info.compiled += backend->compiled_kernels();
  }
  const std::lock_guard lock(core::fork_safe_mutex<core::Cache>());
  info.plans = static_cast<std::int64_t>(core::cache().by_hash.size());
  info.hits = core::cache().hits;
  info.misses = core::cache().misses;
  return info;
}

void cache_clear() {
  const std::lock_guard lock(core::fork_safe_mutex<core::Cache>());
  core::cache() = {};
}

}  // namespace transom

#include "fuzz/plans.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <vector>

#include "core/planned.hpp"
#include "cuda/planner.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using std::int64_t;

constexpr int64_t kMostBytesRun = 1 << 16;

/// Gives zeros once the bytes run out.
class Reader {
 public:
  explicit Reader(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  int below(int bound) { return at_ < bytes_.size() ? bytes_[at_++] % bound : 0; }
  bool flag() { return below(2) == 1; }

  /// Mostly small, and otherwise next to a power of two of either sign.
  int64_t number() {
    const int code = below(256);
    if (code < 192) return code < 128 ? (code + 1) % 8 : code - 120;
    const std::uint64_t magnitude = (std::uint64_t{1} << (code - 192)) + below(3) - 1;
    return static_cast<int64_t>(below(8) == 7 ? -magnitude : magnitude);
  }

  template <class T = int64_t>
  SmallList<T> numbers(int count) {
    SmallList<T> list;
    for (int at = 0; at < count; ++at) list.push_back(number());
    return list;
  }

  Dims list() { return numbers((below(5) + 1) % 5); }

  TensorSpec tensor(const Dims& shape, DType dtype) {
    if (below(4) == 3) return {dtype, {}, shape, numbers(shape.size())};
    return (shape.size() > 2 && flag() ? channels_last : contiguous)(dtype, shape, {});
  }

  Operator op(int rank) {
    const auto indices = static_cast<Indices>(below(4));
    const auto padding = [&] {
      return Padding{static_cast<Padding::Form>(below(4)), list(), list()};
    };
    switch (below(5)) {
      case 0:
        return MaxPool{rank, list(), list(), padding(), list(), flag(), indices};
      case 1:
        return AvgPool{rank,
                       list(),
                       list(),
                       padding(),
                       flag(),
                       flag(),
                       flag() ? std::optional(number()) : std::nullopt};
      case 2:
        return AdaptiveMaxPool{rank, numbers<std::optional<int64_t>>(below(4)), indices};
      case 3:
        return AdaptiveAvgPool{rank, numbers<std::optional<int64_t>>(below(4))};
      default:
        return Interpolate{numbers(below(4)),
                           factors(),
                           static_cast<Mode>(below(9)),
                           flag() ? std::optional(flag()) : std::nullopt,
                           flag(),
                           flag()};
    }
  }

 private:
  SmallList<double> factors() {
    SmallList<double> list;
    for (int left = below(4); left > 0; --left) {
      const auto top = static_cast<double>(number());
      const auto bottom = static_cast<double>(number());
      list.push_back(bottom == 0 ? top * HUGE_VAL : top / bottom);
    }
    return list;
  }

  std::span<const std::uint8_t> bytes_;
  std::size_t at_ = 0;
};

/// Planning a uint8 filter takes time in proportion to its axes, which is too long here for some.
bool is_slow_to_filter(const Dims& shape) {
  return std::ranges::any_of(
      shape, [](int64_t size) { return size > 1 << 20 && size <= core::kLongestFixedPointAxis; });
}

std::optional<Plan> plan_of(Reader& reader) {
  const auto dtype = static_cast<DType>((reader.below(14) + 11) % 14);
  const Dims shape = reader.numbers((reader.below(7) + 4) % 7);
  const TensorSpec input = reader.tensor(shape, dtype);
  const int pass = reader.below(4);
  if (pass == 3) {
    const TensorSpec weight = reader.tensor(reader.list(), dtype);
    const TensorSpec bias = reader.tensor(reader.list(), dtype);
    return Plan::linear(input, weight, reader.flag() ? &bias : nullptr);
  }
  const Operator op = reader.op(shape.size() - (reader.below(4) + 2) % 4);
  const TensorSpec output = reader.tensor(output_shape(op, shape), dtype);
  if (dtype == DType::UInt8 && std::holds_alternative<Interpolate>(op) &&
      (is_slow_to_filter(shape) || is_slow_to_filter(output.shape))) {
    return std::nullopt;
  }
  if (pass == 1) return Plan::backward(op, input, output);
  return pass == 0 ? Plan::forward(op, input, {.result = &output}) : Plan::select(op, input);
}

/// Each buffer is exactly as long as its tensor, for AddressSanitizer to guard.
void run_if_small(const Plan& plan) {
  const core::Planned& planned = core::Planned::of(plan);
  if (plan.bytes() > kMostBytesRun || plan.flops() > 16 * kMostBytesRun) {
    return;
  }
  std::array<std::vector<char>, core::kOperandCount> memory;
  std::array<char*, core::kOperandCount> data{};
  for (std::size_t at = 0; at < memory.size(); ++at) {
    const auto [low, high] = planned.extents[at];
    if (high - low > kMostBytesRun) return;
    memory[at].resize(high - low, 1);
    data[at] = memory[at].data() - low;
  }
  plan.run({data[0], data[1], data[2], data[3], data[4]});
}

/// The CUDA planners need no GPU, and must give launches that one would accept.
void plan_for_cuda(const core::Problem& problem, const cuda::Hardware& hardware, int variant) {
  for (const cuda::Planner& planner : cuda::planners()) {
    if (!planner.estimate(problem, hardware).can_run()) continue;
    const auto schedule = planner.build(problem, hardware, variant);
    const auto is_valid = [](const cuda::Launch& launch) {
      const auto [blocks, threads, shared_bytes] = launch.grid;
      return blocks > 0 && blocks <= INT32_MAX && threads > 0 && threads <= 1024 &&
             shared_bytes <= cuda::kSharedBytes;
    };
    if (schedule ? !std::ranges::all_of(schedule->launches, is_valid) : variant == 0) {
      throw std::logic_error(std::string(planner.name) + " accepted what it cannot launch");
    }
  }
}

}  // namespace

bool plan_from_bytes(std::span<const std::uint8_t> bytes) {
  Reader reader(bytes);
  std::optional<Plan> plan;
  try {
    plan = plan_of(reader);
  } catch (const ArgumentError&) {
    return false;
  }
  if (!plan) return false;
  const core::Planned& planned = core::Planned::of(*plan);
  for (const auto& [kernel, estimate] : core::candidates_for(planned.call.problem)) {
    if (estimate.can_run()) run_if_small(*planned.with(*kernel, 0));
  }
  if (planned.program) {
    const int variant = reader.below(3);
    plan_for_cuda(planned.call.problem,
                  reader.flag() ? cuda::Hardware{75, 2} : cuda::Hardware{90, 132}, variant);
  }
  cache_clear();
  return true;
}

}  // namespace transom::test

// libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  transom::test::plan_from_bytes({data, size});
  return 0;
}

// Runs the CUDA kernels on the emulator and compares them with the CPU's general kernel, which the
// other tests hold to the reference. TRANSOM_EMULATED_CASES sets the number of random problems.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "core/check.hpp"
#include "core/planned.hpp"
#include "samples.hpp"

namespace transom::test {
namespace {

using core::Planned;

constexpr Device kGpu{DeviceType::Cuda};

/// A tensor's memory, full of 0xa5 and ending within 16 bytes of a guard page.
class Memory {
 public:
  Memory(const std::optional<TensorSpec>& spec, bool misaligned)
      : dtype_(spec ? spec->dtype : DType::UInt8),
        bytes_(spec ? core::extent_of(*spec).high : 0),
        mapped_((bytes_ / kPage + 3) * kPage),
        region_(static_cast<std::uint8_t*>(
            mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    const std::size_t skew = misaligned ? size_of(dtype_) : 0;
    data_ = region_ + mapped_ - kPage - (bytes_ + skew + 15) / 16 * 16 + skew;
    std::memset(region_, 0xa5, mapped_);
    mprotect(region_ + mapped_ - kPage, kPage, PROT_NONE);
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { munmap(region_, mapped_); }

  [[nodiscard]] std::uint8_t* data() const { return data_; }

  /// Eighths between -4 and 4, so that ties are common and every dtype holds them; with `special`,
  /// mostly negative, and some NaNs, infinities and zeros of either sign.
  void fill(unsigned seed, bool special) const {
    std::mt19937 engine(seed);
    const std::array<float, 8> specials{NAN,  INFINITY, -INFINITY, -INFINITY,
                                        0.0F, -0.0F,    0.0F,      -0.0F};
    const unsigned rarity = seed % 2 == 0 ? 16 : 1024;
    for (std::size_t at = 0; at < bytes_; at += size_of(dtype_)) {
      float value = static_cast<float>(engine() % 64) / 8 - (special ? 7.875F : 4);
      if (special && engine() % rarity < 8)
        value = specials[engine() % 8 | (engine() % 4 > 0 ? 2 : 0)];
      const std::uint64_t bits = is_floating(dtype_) ? encoded(value) : engine() * 0x100000001ULL;
      std::memcpy(data_ + at, &bits, size_of(dtype_));
    }
  }

  /// Equal bits, or floats within `tolerance`; and the bytes around are untouched.
  [[nodiscard]] testing::AssertionResult matches(const Memory& expected, double tolerance) const {
    for (std::size_t at = 0; at < bytes_; at += size_of(dtype_)) {
      if (std::memcmp(data_ + at, expected.data_ + at, size_of(dtype_)) == 0) continue;
      const double got = decoded(at);
      const double wanted = expected.decoded(at);
      if (std::isnan(got) && std::isnan(wanted)) continue;
      if (std::abs(got - wanted) < tolerance * std::max(std::abs(wanted), 4.0)) continue;
      return testing::AssertionFailure()
             << "element " << at / size_of(dtype_) << " is " << got << ", not " << wanted;
    }
    const auto untouched = [](std::uint8_t byte) { return byte == 0xa5; };
    if (std::all_of(region_, data_, untouched) &&
        std::all_of(data_ + bytes_, region_ + mapped_ - kPage, untouched)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "bytes beside the buffer were written";
  }

 private:
  static constexpr std::size_t kPage = std::size_t{64} << 10U;

  [[nodiscard]] std::uint64_t encoded(float value) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    if (dtype_ == DType::Float64) return std::bit_cast<std::uint64_t>(double{value});
    if (dtype_ != DType::Float16) return dtype_ == DType::Float32 ? bits : bits >> 16U;
    const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(std::abs(value) * 0x1p-112F) >> 13U;
    return (bits >> 31U << 15U) | (rebiased & 0x7fffU);
  }

  [[nodiscard]] double decoded(std::size_t at) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data_ + at, size_of(dtype_));
    const auto word = static_cast<std::uint32_t>(bits);
    if (!is_floating(dtype_)) return static_cast<double>(static_cast<std::int64_t>(bits));
    if (dtype_ == DType::Float64) return std::bit_cast<double>(bits);
    if (dtype_ != DType::Float16)
      return std::bit_cast<float>(dtype_ == DType::Float32 ? word : word << 16U);
    if ((word & 0x7fffU) > 0x7c00U) return NAN;
    return std::bit_cast<float>((word >> 15U << 31U) | (word & 0x7fffU) << 13U) * 0x1p112;
  }

  DType dtype_;
  std::size_t bytes_;
  std::size_t mapped_;
  std::uint8_t* region_;
  std::uint8_t* data_;
};

double tolerance_of(DType dtype) {
  if (!is_floating(dtype)) return 0;
  return dtype == DType::BFloat16 ? 0x1p-7 : dtype == DType::Float16 ? 0x1p-10 : 2e-5;
}

Plan cpu_plan(const Sample& sample) {
  return Planned::wrap(Planned::make(sample.call({}), "general"));
}

/// A sample's inputs, and the results that the CPU gives for them.
class Trial {
 public:
  Trial(const Sample& sample, unsigned seed, bool misaligned)
      : call_(sample.call({})),
        misaligned_(misaligned),
        exact_(sample.op && !sample.backward &&
               selects(std::get<core::WindowProblem>(call_.problem).reduction)),
        source_(call_.tensors[core::kSource], misaligned),
        result_(call_.tensors[core::kResult], misaligned),
        indices_(call_.tensors[core::kIndices], misaligned),
        weight_(call_.tensors[core::kWeight], misaligned),
        bias_(call_.tensors[core::kBias], misaligned) {
    if (sample.backward && call_.tensors[core::kIndices]) {
      const Sample forward{"", sample.op, sample.input};
      const Memory input(sample.input, false);
      input.fill(seed, true);
      cpu_plan(forward).run({input.data(), source_.data(), indices_.data()});
    }
    source_.fill(seed, exact_);
    weight_.fill(seed + 1, false);
    bias_.fill(seed + 2, false);
    cpu_plan(sample).run(
        {source_.data(), result_.data(), indices_.data(), weight_.data(), bias_.data()});
  }

  /// Checks `plan`, and that its `twins` give the same bits.
  void check(const Plan& plan, const std::vector<Plan>& twins) const {
    SCOPED_TRACE(plan.explain());
    const Memory result(call_.tensors[core::kResult], misaligned_);
    run(plan, result);
    EXPECT_TRUE(result.matches(result_, exact_ ? 0 : tolerance_of(dtype_of(call_.problem))));
    for (const Plan& twin : twins) {
      const Memory again(call_.tensors[core::kResult], misaligned_);
      run(twin, again);
      EXPECT_TRUE(again.matches(result, 0)) << twin.explain();
    }
  }

 private:
  void run(const Plan& plan, const Memory& result) const {
    const Memory indices(call_.tensors[core::kIndices], misaligned_);
    const auto bytes = static_cast<std::int64_t>(plan.workspace_bytes());
    const Memory workspace(contiguous(DType::UInt8, {bytes}), false);
    const bool backward = pass_of(call_.problem) == core::Pass::Backward;
    plan.run({source_.data(), result.data(), (backward ? indices_ : indices).data(), weight_.data(),
              bias_.data()},
             {nullptr, workspace.data(), plan.workspace_bytes()});
    if (!backward) {
      EXPECT_TRUE(indices.matches(indices_, 0)) << "in the indices";
    }
  }

  core::Call call_;
  bool misaligned_;
  bool exact_;
  Memory source_;
  Memory result_;
  Memory indices_;
  Memory weight_;
  Memory bias_;
};

/// Checks the flexible variant, and one other. With `with_default`, the default one too.
void check_kernel(const Trial& trial, const Sample& sample, std::string_view kernel, unsigned seed,
                  bool with_default) {
  const Plan first_run = Planned::wrap(Planned::make(sample.call(kGpu), kernel));
  const std::vector<Plan> variants = Planned::of(first_run).variants();
  std::vector twins{variants[std::size_t{seed} * 7919 % variants.size()]};
  if (with_default) twins.push_back(variants.front());
  trial.check(first_run, twins);
}

class Samples : public testing::TestWithParam<Sample> {};

TEST_P(Samples, MatchTheCpu) {
  const auto seed = static_cast<unsigned>(element_count(GetParam().input.shape) / 3);
  check_kernel(Trial(GetParam(), seed, false), GetParam(), GetParam().kernel, seed, true);
}

INSTANTIATE_TEST_SUITE_P(Emulated, Samples, testing::ValuesIn(samples()));

class RandomProblems : public testing::TestWithParam<unsigned> {};

TEST_P(RandomProblems, MatchTheCpuOnEveryCandidate) {
  const unsigned seed = GetParam();
  const Sample sample = random_sample(seed);
  SCOPED_TRACE(core::concat(sample));
  const Trial trial(sample, seed, seed % 5 == 0);
  for (const auto kernel : Planned::wrap(Planned::make(sample.call(kGpu), {})).candidates()) {
    check_kernel(trial, sample, kernel, seed, false);
  }
}

unsigned random_cases() {
  const char* setting = std::getenv("TRANSOM_EMULATED_CASES");  // NOLINT(concurrency-mt-unsafe)
  return setting != nullptr ? std::stoul(setting) : 12;
}

INSTANTIATE_TEST_SUITE_P(Emulated, RandomProblems, testing::Range(0U, random_cases()));

TEST(OneShotCalls, TakeAnotherKernelForWantOfAWorkspace) {
  const MaxPool op{.kernel_size = {130, 40}, .stride = {1}};
  const TensorSpec input = channels_last(DType::Float32, {1, 8, 135, 50}, kGpu);
  const Plan plan = Plan::forward(op, input);
  ASSERT_GT(plan.workspace_bytes(), 0U);
  const Memory source(input, false);
  const Memory expected(plan.result(), false);
  const Memory result(plan.result(), false);
  source.fill(1, false);
  cpu_plan({"", op, input}).run({source.data(), expected.data()});
  forward(op, {source.data(), input}, {result.data(), plan.result()});
  EXPECT_TRUE(result.matches(expected, 0));
}

class Preprocessing : public testing::TestWithParam<int> {};

TEST_P(Preprocessing, MatchesTheCpu) {
  const std::array<Preprocess, 6> all{
      Preprocess{.channels = {2, 0, 1},
                 .sizes = {{40, 64}, {21, 37}},
                 .flips = {true, true},
                 .pad = {50, 72},
                 .pad_at = PadAt::Center,
                 .fill = {1, 2, 3}},
      Preprocess{.size = {20},
                 .mode = Mode::Nearest,
                 .dtype = DType::Int64,
                 .channels = {1},
                 .boxes = {{3, 4, 50, 60}, {0, 9, 30, 33}},
                 .flips = {false, true},
                 .pad = {45},
                 .fill = {}},
      Preprocess{{40}, Mode::Bilinear, {}, {36}, {0.4, 0.5, 0.6}, {0.2, 0.3, 0.4}},
      Preprocess{{23, 70}, Mode::Bicubic, false, {}, {}, {}, DType::UInt8, true},
      Preprocess{{20}, Mode::Area, {}, {17, 9}, {0.5}, {}, DType::Float16, true},
      Preprocess{{50}, Mode::Nearest, {}, {45}, {}, {}, DType::UInt8}};
  const Preprocess& op = all[GetParam()];
  const Memory pixels(contiguous(DType::UInt8, {3, 120, 130}), false);
  pixels.fill(1, false);
  const auto run = [&](Device device) {
    const std::vector<ConstTensorView> images{
        {pixels.data(), contiguous(DType::UInt8, {3, 120, 130}, device)},
        {pixels.data() + 1, {DType::UInt8, device, {3, 31, 77}, {1, 390, 3}}}};
    const TensorSpec spec = preprocess_output(op, images);
    const std::size_t bytes = preprocess_workspace_bytes(images);
    const Memory workspace(contiguous(DType::UInt8, {static_cast<std::int64_t>(bytes)}), false);
    auto output = std::make_unique<Memory>(spec, false);
    preprocess(op, images, {output->data(), spec}, {nullptr, workspace.data(), bytes});
    return output;
  };
  EXPECT_TRUE(run(kGpu)->matches(*run({}), tolerance_of(op.dtype)));
}

INSTANTIATE_TEST_SUITE_P(Emulated, Preprocessing, testing::Range(0, 6));

}  // namespace
}  // namespace transom::test

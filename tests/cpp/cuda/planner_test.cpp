#include "cuda/planner.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "cuda/planners/tiling.hpp"
#include "samples.hpp"

namespace transom::test {
namespace {

constexpr cuda::Hardware kH100{90, 132, 227 * 1024};
constexpr Device kGpu{DeviceType::Cuda};

cuda::Schedule default_schedule(const Sample& sample, int variant = 0) {
  const core::Problem problem = sample.call(kGpu).problem;
  return cuda::choice_for(problem, kH100).build(problem, kH100, variant).value();
}

/// The sources that first runs compile.
class FirstKernels {
 public:
  void add(const Sample& sample) {
    for (const cuda::Launch& launch : default_schedule(sample, cuda::kFlexible).launches) {
      sources_.insert(launch.stub.source());
    }
  }
  void add_with_gradient(const Operator& op, const TensorSpec& input) {
    for (const bool backward : {false, true}) add({"", op, input, backward});
  }
  [[nodiscard]] int count() const { return static_cast<int>(sources_.size()); }

 private:
  std::set<std::string> sources_;
};

MaxPool padded_max_pool(std::int64_t kernel, std::int64_t stride) {
  return {.kernel_size = {kernel},
          .stride = {stride},
          .padding = Padding::symmetric({kernel / 2}),
          .indices = Indices::Offsets};
}

TEST(Divisor, AgreesWithDivision) {
  for (const int by : {1, 2, 3, 7, 49, 641, 65535, 65537, (1 << 30) + 1, INT32_MAX}) {
    for (const int number : {0, 1, by - 1, by, 123456789, INT32_MAX / by * by - 1, INT32_MAX}) {
      EXPECT_EQ(cuda::divisor_by(by).divide(number), number / by) << number << " / " << by;
    }
  }
}

TEST(Planners, EverySampleNamesAKernelAndEveryKernelHasOne) {
  std::set<std::string_view> sampled;
  std::set<std::string_view> registered;
  for (const Sample& sample : samples()) sampled.insert(sample.kernel);
  for (const cuda::Planner& planner : cuda::planners()) {
    if (planner.is_for(core::WindowProblem{}) || planner.is_for(core::Product{}))
      registered.insert(planner.name);
  }
  EXPECT_EQ(sampled, registered);
}

TEST(Planners, GiveAReasonOrLaunchableVariantsWithDistinctLabels) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Sample sample = random_sample(seed);
    const core::Problem problem = sample.call(kGpu).problem;
    for (const cuda::Planner& planner : cuda::planners()) {
      SCOPED_TRACE(core::concat(planner.name, " on ", sample));
      const core::Estimate estimate = planner.estimate(problem, kH100);
      EXPECT_EQ(estimate.reason.empty(), estimate.grade < core::Estimate::Grade::Slow);
      if (!estimate.can_run()) continue;
      std::set<std::string> labels;
      for (int variant = cuda::kFlexible; auto schedule = planner.build(problem, kH100, variant);
           ++variant) {
        EXPECT_TRUE(variant < 0 || labels.insert(schedule->label).second) << schedule->label;
        for (const cuda::Launch& launch : schedule->launches) {
          EXPECT_GT(launch.grid.blocks, 0U);
          EXPECT_LE(launch.grid.threads, 1024U);
          EXPECT_LE(launch.grid.shared_bytes, unsigned{kH100.most_shared_bytes});
        }
      }
      ASSERT_FALSE(labels.empty());
      EXPECT_GE(planner.build(problem, kH100, cuda::kFlexible).value().workspace_bytes,
                planner.build(problem, kH100, 0).value().workspace_bytes);
    }
  }
}

TEST(Planners, ReserveEnoughSharedMemoryForEveryTile) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    const Sample sample = random_sample(seed);
    if (!sample.op) continue;
    const auto problem = std::get<core::WindowProblem>(sample.call(kGpu).problem);
    const core::Axis& axis = problem.axes[core::kWidth];
    if (axis.dilation > 1) continue;
    const auto reach = [&](std::int64_t at) -> core::Range<std::int64_t> {
      if (sample.backward) return core::readers(axis, at);
      const auto taps = core::window(axis, at);
      return {taps.start, taps.start + taps.count};
    };
    const std::int64_t taps = cuda::most_taps(problem, core::kWidth);
    for (const std::int64_t count : {1, 2, 7}) {
      const std::int64_t room = count == 1 ? taps : cuda::source_span(problem, core::kWidth, count);
      for (std::int64_t at = 0; at + count <= problem.result_size(core::kWidth); ++at) {
        ASSERT_LE(reach(at + count - 1).last - reach(at).first, room) << sample;
      }
    }
  }
}

TEST(Planners, BoundTheTapsOfEveryResizeClosely) {
  constexpr std::array kModes{Mode::Nearest,  Mode::NearestExact, Mode::Area,
                              Mode::Bilinear, Mode::Bicubic,      Mode::Lanczos};
  constexpr std::array kFactors{2.0,  3.0,     4.0, 1.5, 0.5,     1 / 3.0,
                                0.25, 2 / 3.0, 1.6, 0.8, 16 / 3.0};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 engine(seed);
    const auto in = static_cast<std::int64_t>(4 + engine() % (seed % 200 == 0 ? 600'000 : 700));
    Interpolate op{.mode = kModes[engine() % kModes.size()]};
    const double factor = kFactors[engine() % kFactors.size()];
    if (engine() % 2 == 0) {
      op.scale_factor = {1.0, factor};
    } else {
      op.size = {1,
                 static_cast<std::int64_t>(core::real(in) * factor + (engine() % 4 >= 2 ? 1 : 0))};
    }
    if (op.mode == Mode::Bilinear || op.mode == Mode::Bicubic) op.align_corners = engine() % 3 == 0;
    op.antialias = op.mode == Mode::Lanczos || (op.align_corners.has_value() && engine() % 2 == 0);
    const DType dtype = engine() % 4 == 0 ? DType::Float64 : DType::Float32;
    const Sample sample{"", op, contiguous(dtype, {1, 1, 1, in}), engine() % 2 == 0};
    const auto problem = std::get<core::WindowProblem>(sample.call(kGpu).problem);
    const core::Axis& axis = problem.axes[core::kWidth];
    std::int64_t most = 0;
    for (std::int64_t at = 0; at < problem.result_size(core::kWidth); ++at) {
      const auto [first, last] = core::readers(axis, std::min(at, in - 1));
      most = std::max(most, sample.backward ? last - first : core::window(axis, at).count);
    }
    const std::int64_t bound = cuda::most_taps(problem, core::kWidth);
    ASSERT_GE(bound, most) << sample;
    ASSERT_TRUE(in < 100 || in > 1000 || bound <= most + 1) << sample;
  }
}

TEST(Planners, TrainingAtNewSizesNeedsFewKernels) {
  FirstKernels kernels;
  for (std::int64_t step = 0; step < 3000; ++step) {
    const std::int64_t height = 75 + step * 37 % 151;
    const std::int64_t width = 75 + step * 59 % 149;
    const TensorSpec features = contiguous(DType::Float32, {2, 64, height, width});
    kernels.add_with_gradient(padded_max_pool(3, 2), features);
    kernels.add_with_gradient(AdaptiveAvgPool{.output_size = {6}}, features);
    kernels.add_with_gradient(
        Interpolate{.size = {height, width}, .mode = Mode::Bilinear},
        contiguous(DType::Float32, {2, 64, (height + 1) / 2, (width + 1) / 2}));
  }
  EXPECT_LE(kernels.count(), 12);
}

TEST(Planners, ALayerNeedsFewKernelsForAllSizesAndBatches) {
  for (const Operator& op :
       {Operator(padded_max_pool(3, 2)), Operator(padded_max_pool(13, 1)),
        Operator(AvgPool{.kernel_size = {2}}), Operator(AdaptiveAvgPool{.output_size = {1}}),
        Operator(Interpolate{.scale_factor = {2.0}})}) {
    for (const auto layout : {contiguous, channels_last}) {
      FirstKernels kernels;
      for (std::int64_t at = 0; at < 1000; ++at) {
        const Dims shape{1 + at % 16, 256, 16 + at * 37 % 97, 16 + at * 59 % 89};
        kernels.add_with_gradient(op, layout(DType::Float16, shape, {}));
      }
      EXPECT_LE(kernels.count(), 10) << name_of(op);
    }
  }
}

TEST(Planners, NewImageSizesNeedFewKernels) {
  for (const auto& [mode, antialias] : {std::pair{Mode::Nearest, false},
                                        {Mode::Area, false},
                                        {Mode::Bilinear, false},
                                        {Mode::Bilinear, true},
                                        {Mode::Bicubic, false},
                                        {Mode::Bicubic, true},
                                        {Mode::Lanczos, true}}) {
    for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32}) {
      for (const auto layout : {contiguous, channels_last}) {
        FirstKernels kernels;
        for (std::int64_t at = 0; at < 1000; ++at) {
          const auto side = [&](std::int64_t prime) { return 8 + (at + 5) * prime % 997; };
          const Interpolate op{.size = {side(31), side(577)}, .mode = mode, .antialias = antialias};
          kernels.add({"", op, layout(dtype, {1, 3, side(211), side(769)}, {})});
        }
        EXPECT_LE(kernels.count(), 8)
            << name_of(mode) << " " << name_of(dtype) << (antialias ? " with antialias" : "");
      }
    }
  }
}

TEST(Planners, DeclineSumsThatTheirKernelCannotKeepAccurate) {
  const auto can_run = [](const cuda::Planner& planner, const Operator& op, DType dtype,
                          bool backward) {
    const Sample sample{"", op, contiguous(dtype, {1, 1, 400, 40, 40}), backward};
    return planner.estimate(sample.call(kGpu).problem, kH100).can_run();
  };
  const MaxPool many_readers{
      .rank = 3, .kernel_size = {20, 20, 1}, .stride = {1}, .indices = Indices::Flat};
  const AvgPool many_slices{.rank = 3, .kernel_size = {300, 2, 2}, .stride = {1}};
  const Interpolate many_bytes{.size = {2}, .mode = Mode::Area};
  EXPECT_FALSE(can_run(cuda::kStripGradient, many_readers, DType::Float32, true));
  EXPECT_FALSE(can_run(cuda::kSweep, many_slices, DType::Float32, false));
  EXPECT_FALSE(can_run(cuda::kSweep, many_bytes, DType::UInt8, false));
  EXPECT_FALSE(can_run(cuda::kSeparable, many_bytes, DType::UInt8, false));
}

TEST(Planners, SliceABatchWithMoreResultsThan32BitsCanNumber) {
  const Interpolate doubling{.scale_factor = {2.0}};
  const cuda::Schedule schedule =
      default_schedule({"", doubling, channels_last(DType::BFloat16, {17, 256, 512, 512})});
  ASSERT_EQ(schedule.launches.size(), 3U);
  EXPECT_EQ(schedule.launches[2].source_offset, std::int64_t{12} * 256 * 512 * 512 * 2);
  EXPECT_EQ(schedule.launches[2].result_offset, std::int64_t{12} * 256 * 1024 * 1024 * 2);
}

TEST(Planners, StartSlicesOfOddPlanesOnWholePacks) {
  const Interpolate enlarging{.size = {1001}};
  const MaxPool large{.kernel_size = {101}, .stride = {1}};
  for (const Sample& sample :
       {Sample{"nearest", enlarging, contiguous(DType::Float16, {538, 3, 500, 500})},
        Sample{"two_pass", large, channels_last(DType::Float16, {150, 19, 1001, 1001})}}) {
    EXPECT_EQ(cuda::choice_for(sample.call(kGpu).problem, kH100).name, sample.kernel);
    const cuda::Launch last = default_schedule(sample).launches.back();
    EXPECT_GT(last.result_offset, 0);
    EXPECT_EQ(last.result_offset % 16, 0);
  }
}

TEST(Planners, DeclineWhatOnlyASliceCannotRun) {
  // A slice is small enough for its planes to become rows, which need more shared memory.
  const AvgPool op{.rank = 1, .kernel_size = {8191}, .stride = {1}};
  const core::Problem problem =
      Sample{"", op, contiguous(DType::Float32, {8191, 1 << 24})}.call(kGpu).problem;
  EXPECT_TRUE(cuda::kSweep.estimate(problem, kH100).can_run());
  EXPECT_FALSE(sliced_estimate(cuda::kSweep, problem, kH100).can_run());
}

TEST(Planners, KeepTheKernelOfASmallBatchForASlicedOne) {
  const auto kernel = [](const Operator& op, std::int64_t batch) {
    const TensorSpec input = channels_last(DType::Float16, {batch, 16, 1000, 1000});
    return cuda::choice_for(Sample{"", op, input}.call(kGpu).problem, kH100).name;
  };
  for (const Operator& op : {Operator(MaxPool{.kernel_size = {41}, .stride = {1}}),
                             Operator(AvgPool{.kernel_size = {3}, .stride = {1}}),
                             Operator(Interpolate{.scale_factor = {2.0}})}) {
    EXPECT_EQ(kernel(op, 150), kernel(op, 2)) << name_of(op);
  }
}

TEST(Planners, LeaveAPlaneBeyond32BitsToTheGeneralKernel) {
  const Sample sample{"", MaxPool{2, {2}}, contiguous(DType::Float16, {1, 1, 1 << 16, 1 << 16})};
  EXPECT_EQ(cuda::choice_for(sample.call(kGpu).problem, kH100).name, "general");
}

TEST(Planners, RefuseToPreprocessAnImageBeyond32Bits) {
  const core::Axis axis{
      .sampling = core::Sampling::Nearest, .in = 1 << 16, .out = 8, .scale = 1 << 13};
  const core::ImageBatch batch{
      kGpu, DType::UInt8, {1, 1, 8, 8}, {64, 64, 8, 1}, {{nullptr, {}, axis.in, 1, axis, axis}}};
  EXPECT_THROW(cuda::kPreprocess.build(batch, kH100, 0), ArgumentError);
}

TEST(Planners, SplitLinearInTheSameWayForEveryBatch) {
  for (const DType dtype : {DType::BFloat16, DType::Float32}) {
    std::set<std::string> splits;
    for (const std::int64_t rows : {1, 2, 8, 9, 16, 100}) {
      const Sample sample{"", {}, contiguous(dtype, {rows, 4096}), false, 1024};
      const cuda::Stub stub = default_schedule(sample).launches.front().stub;
      const std::string source = stub.source();
      const std::size_t at = source.find("kSplit");
      splits.insert(stub.entry() + source.substr(at, source.find(';', at) - at));
    }
    EXPECT_EQ(splits.size(), 1U) << dtype;
  }
}

}  // namespace
}  // namespace transom::test

// Results do not depend on the floating-point mode of the caller's threads, or of the pool's.
#include <cfenv>
#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <thread>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "support/checks.hpp"
#include "support/random.hpp"
#include "transom/transom.hpp"

namespace transom::test {
namespace {

using std::int64_t;

void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{1} << 24U));
#endif
}

const std::array<void (*)(), 3> kModes{flush_subnormals, [] { std::fesetround(FE_UPWARD); },
                                       [] { std::fesetround(FE_TOWARDZERO); }};

/// Tells those modes and the standard one apart.
[[gnu::noinline]] std::array<std::uint32_t, 2> probe() {
  const volatile float tiny = 0x1p-140F;
  const volatile float one = 1;
  return {std::bit_cast<std::uint32_t>(tiny * one),
          std::bit_cast<std::uint32_t>(one / 3) + std::bit_cast<std::uint32_t>(one + 0x1p-30F)};
}

/// On a thread of its own, which takes the mode with it when it ends.
void in_mode(void (*enter)(), const std::function<void()>& work) {
  std::thread([&] {
    enter();
    const auto before = probe();
    work();
    EXPECT_EQ(probe(), before) << "the mode was not restored";
  }).join();
}

/// Runs each share on a thread that takes subnormal numbers for zero.
Context flushing_threads() {
  const ParallelFor in_turn = [](int64_t begin, int64_t end, int64_t /*grain*/,
                                 void (*body)(int64_t, int64_t, void*), void* state) {
    for (int64_t at = begin; at < end; ++at)
      in_mode(flush_subnormals, [&] { body(at, at + 1, state); });
  };
  return {.parallel_for = in_turn, .threads = 3};
}

/// Half of the values are subnormal, in runs that fill whole windows.
Array partly_subnormal(const Dims& shape) {
  Array array = Random(0).filled(contiguous(DType::Float32, shape));
  Values values = array.values();
  for (std::size_t at = 0; at < values.size() / 2; ++at) values[at] *= 0x1p-132;
  array.assign(values);
  return array;
}

void expect_the_same_bits(const TensorSpec& result,
                          const std::function<void(const TensorView&, const Context&)>& call) {
  const Array standard(result);
  call(standard.view(), pretend_threads(1));
  const Expected expected{standard.values(), {}};
  for (const auto enter : kModes) {
    for (const Context& context : {pretend_threads(1), Context{}, flushing_threads()}) {
      const Array output(result);
      cache_clear();
      in_mode(enter, [&] { call(output.view(), context); });
      EXPECT_TRUE(matches(output, expected));
    }
  }
}

TEST(FloatMode, WindowsAndTheirPlansIgnoreIt) {
  const Array input = partly_subnormal({1, 8, 100, 100});
  for (const Operator& op : std::initializer_list<Operator>{
           MaxPool{.kernel_size = {3}, .stride = {1}}, AvgPool{.kernel_size = {3}, .stride = {1}},
           Interpolate{.size = {110, 130}},
           Interpolate{.scale_factor = {0.7}, .mode = Mode::Bicubic, .antialias = true}}) {
    SCOPED_TRACE(name_of(op));
    expect_the_same_bits(Plan::forward(op, input.spec()).result(),
                         [&](const TensorView& output, const Context& context) {
                           forward(op, input.view(), output, context);
                         });
  }
}

TEST(FloatMode, LinearIgnoresIt) {
  const Array input = partly_subnormal({4, 500});
  const Array weight = Random(1).filled(contiguous(DType::Float32, {200, 500}));
  expect_the_same_bits(contiguous(DType::Float32, {4, 200}),
                       [&](const TensorView& output, const Context& context) {
                         linear(input.view(), weight.view(), nullptr, output, context);
                       });
}

TEST(FloatMode, PreprocessIgnoresIt) {
  const Array image = Random(0).filled(contiguous(DType::UInt8, {3, 150, 170}));
  const std::array<ConstTensorView, 1> images{image.view()};
  const Preprocess op{.size = {70}, .mode = Mode::Area, .mean = {0.4}, .std = {0.3}};
  expect_the_same_bits(preprocess_output(op, images),
                       [&](const TensorView& output, const Context& context) {
                         preprocess(op, images, output, context);
                       });
}

TEST(FloatMode, ShapesIgnoreIt) {
  // 10 * 0.7 is just below 7, and rounds to it.
  for (const auto enter : kModes) {
    in_mode(enter, [] {
      EXPECT_EQ(output_shape(Interpolate{.scale_factor = {0.7}}, {1, 1, 10}), (Dims{1, 1, 7}));
    });
  }
}

TEST(FloatMode, ThreadsThatTheCallerStartsMeanwhileInheritItsOwn) {
  static std::optional<std::array<std::uint32_t, 2>> seen;
  const ParallelFor look = [](int64_t begin, int64_t end, int64_t grain,
                              void (*body)(int64_t, int64_t, void*), void* state) {
    pretend_threads(2).parallel_for(begin, end, grain, body, state);
    std::thread([] { seen = probe(); }).join();
  };
  const Array input = partly_subnormal({1, 8, 100, 100});
  const AvgPool op{.kernel_size = {3}, .stride = {1}};
  const Array output(Plan::forward(op, input.spec()).result());
  in_mode(kModes[1], [&] {
    // After threads have lost time, short calls do without them for up to half a second.
    for (int attempt = 0; attempt < 100 && !seen; ++attempt) {
      forward(op, input.view(), output.view(), {.parallel_for = look, .threads = 2});
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_EQ(seen, probe());
  });
}

}  // namespace
}  // namespace transom::test

#include "samples.hpp"

#include <random>

#include "core/check.hpp"

namespace transom::test {
namespace {

constexpr DType kHalf = DType::Float16;
constexpr DType kBrain = DType::BFloat16;
constexpr DType kFloat = DType::Float32;
constexpr DType kByte = DType::UInt8;
constexpr bool kBackward = true;
constexpr bool kOpposed = true;

MaxPool max_pool(int rank, std::int64_t kernel, std::int64_t stride, std::int64_t padding,
                 Indices indices, std::int64_t dilation = 1) {
  return {rank, {kernel}, {stride}, Padding::symmetric({padding}), {dilation}, true, indices};
}

AvgPool avg_pool(int rank, std::int64_t kernel, std::int64_t stride, std::int64_t padding) {
  return {rank, {kernel}, {stride}, Padding::symmetric({padding}), true, false};
}

Interpolate resize(Mode mode, const Dims& size, bool antialias = false) {
  return {.size = size, .mode = mode, .antialias = antialias};
}

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(engine_() % static_cast<unsigned>(high - low + 1));
  }
  bool flip() { return between(0, 1) == 1; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937 engine_;
};

Operator random_pool(Dice& dice, const Dims& shape, bool maximum, Indices indices) {
  const int rank = shape.size() - 2;
  const bool large = rank < 3 && dice.between(0, 3) == 0;
  const bool adaptive = dice.between(0, 3) == 0;
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims before;
  Dims after;
  OutputSize size;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t in = shape[2 + axis];
    kernel.push_back(dice.between(1, std::min<std::int64_t>(in, large ? 24 : 4)));
    stride.push_back(dice.among<std::int64_t>({1, 1, 2, 3, kernel[axis]}));
    const bool room = maximum && 3 * kernel[axis] <= in;
    dilation.push_back(room ? dice.among({1, 1, 1, 2, 3}) : 1);
    before.push_back(dice.between(0, kernel[axis] - 1));
    after.push_back(dice.between(0, kernel[axis] - 1));
    size.push_back(dice.flip() ? 1 : dice.between(1, 2 * in));
  }
  const Padding padding = dice.flip() ? Padding{} : Padding::per_side(before, after);
  if (adaptive && maximum) return AdaptiveMaxPool{rank, size, indices};
  if (adaptive) return AdaptiveAvgPool{rank, size};
  if (maximum) return MaxPool{rank, kernel, stride, padding, dilation, dice.flip(), indices};
  AvgPool pool{rank, kernel, stride, padding, dice.flip(), dice.flip()};
  if (dice.between(0, 3) == 0) pool.divisor_override = -3;
  return pool;
}

Operator random_resize(Dice& dice, const Dims& shape) {
  const int rank = shape.size() - 2;
  const Mode linear = std::array{Mode::Linear, Mode::Bilinear, Mode::Trilinear}[rank - 1];
  Interpolate op;
  op.mode = dice.among({Mode::Nearest, Mode::NearestExact, Mode::Area, linear, linear,
                        rank == 2 ? Mode::Bicubic : linear, rank == 2 ? Mode::Lanczos : linear});
  if (op.mode == linear || op.mode == Mode::Bicubic) op.align_corners = dice.flip();
  op.antialias = op.mode == Mode::Lanczos || (op.align_corners.has_value() && dice.flip());
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t in = shape[2 + axis];
    op.size.push_back(dice.among({in, 2 * in, 8 * dice.between(1, 3), dice.between(1, 3 * in)}));
  }
  return op;
}

}  // namespace

core::Call Sample::call(Device device) const {
  TensorSpec placed = input;
  placed.device = device;
  if (!op) {
    const TensorSpec bias = contiguous(input.dtype, {out_features}, device);
    const std::int64_t in_features = input.shape[input.shape.size() - 1];
    TensorSpec weight = contiguous(input.dtype, {out_features, in_features}, device);
    if (opposed) weight.strides = {1, out_features};
    return core::linear_call(placed, weight, &bias, {});
  }
  const auto forward = [&](const PlanOptions& options) {
    return core::window_call(*op, core::Pass::Forward, placed, nullptr, options);
  };
  TensorSpec output = *forward({}).tensors[core::kResult];
  if (opposed) {
    output =
        (input.strides[1] == 1 ? contiguous : channels_last)(input.dtype, output.shape, device);
  }
  return backward ? core::window_call(*op, core::Pass::Backward, placed, &output, {})
                  : forward({&output});
}

std::ostream& operator<<(std::ostream& out, const Sample& sample) {
  const core::Call call = sample.call({});
  out << call.name << (sample.backward ? " gradient " : " ") << sample.input.dtype << " "
      << sample.input.shape << " strides " << sample.input.strides
      << (sample.opposed ? ", opposed" : "");
  if (!sample.op) return out;
  for (const core::Axis& axis : std::get<core::WindowProblem>(call.problem).axes) {
    out << " [" << axis.in << " to " << axis.out << ", " << axis.taps << " taps]";
  }
  return out;
}

const std::vector<Sample>& samples() {
  using enum Indices;
  const auto planar = [](DType dtype, const Dims& shape) { return contiguous(dtype, shape); };
  const auto packed = [](DType dtype, const Dims& shape) { return channels_last(dtype, shape); };
  static const std::vector<Sample> all{
      {"planes", max_pool(2, 9, 1, 4, Offsets), planar(kHalf, {3, 7, 19, 19})},
      {"planes", max_pool(2, 5, 1, 2, Flat), packed(kBrain, {2, 48, 20, 20})},
      {"planes", max_pool(2, 9, 1, 4, None), {kHalf, {}, {3, 16, 19, 19}, {5777, 1, 304, 16}}},
      {"planes", max_pool(3, 4, 2, 1, None), planar(kFloat, {1, 3, 7, 50, 16})},
      {"planes", AdaptiveMaxPool{2, {14, 4}, Offsets}, packed(kBrain, {21, 3, 7, 7})},
      {"planes", avg_pool(2, 27, 1, 3), planar(kFloat, {1, 3, 70, 31})},
      {"planes", max_pool(2, 13, 1, 6, Offsets), packed(kHalf, {1, 32, 20, 24}), kBackward},
      {"planes", AdaptiveMaxPool{3, {3, 90, 4}, Flat}, planar(kFloat, {1, 2, 7, 60, 8}), kBackward},
      {"planes", resize(Mode::Bicubic, {13, 17}, true), planar(kHalf, {2, 3, 47, 60})},
      {"planes", resize(Mode::Bicubic, {4, 4}), packed(kByte, {50, 3, 7, 7})},
      {"planes", resize(Mode::Trilinear, {9, 20, 24}), planar(kFloat, {2, 3, 3, 7, 9}), kBackward},
      {"planes", max_pool(2, 9, 2, 4, Flat), planar(kHalf, {1, 2, 301, 211})},
      {"planes", max_pool(3, 4, 1, 1, Flat), planar(kFloat, {1, 1, 70, 30, 33}), kBackward},
      {"planes", resize(Mode::Bilinear, {170, 25}, true), packed(kFloat, {1, 16, 400, 37})},
      {"strip", max_pool(2, 5, 1, 2, Flat, 2), planar(kFloat, {1, 3, 40, 64})},
      {"strip", max_pool(2, 3, 2, 1, None), planar(kHalf, {2, 3, 33, 48})},
      {"strip", max_pool(3, 3, 1, 1, Offsets), packed(kBrain, {1, 16, 5, 9, 11})},
      {"strip", max_pool(1, 3, 3, 0, Flat), planar(DType::Int64, {2, 5, 301})},
      {"strip", avg_pool(2, 3, 1, 1), packed(kHalf, {2, 24, 13, 13})},
      {"strip_gradient", max_pool(2, 3, 2, 1, Offsets), packed(kBrain, {2, 16, 19, 20}), kBackward},
      {"strip_gradient", max_pool(2, 2, 2, 0, Flat), planar(kFloat, {2, 3, 24, 32}), kBackward},
      {"strip_gradient", avg_pool(3, 3, 2, 1), planar(kHalf, {1, 2, 7, 9, 16}), kBackward},
      {"transpose", avg_pool(3, 2, 1, 0), packed(kBrain, {2, 70, 4, 6, 9})},
      {"transpose", max_pool(2, 3, 2, 1, Offsets), planar(kFloat, {2, 3, 70, 75}), kBackward, 0,
       kOpposed},
      {"transpose", avg_pool(2, 41, 1, 20), packed(kFloat, {1, 8, 45, 50}), false, 0, kOpposed},
      {"team", AdaptiveMaxPool{2, {1}, Offsets}, packed(kBrain, {3, 40, 7, 7})},
      {"team", max_pool(2, 50, 50, 10, Flat), planar(kFloat, {1, 2, 110, 120})},
      {"team", AdaptiveAvgPool{2, {1}}, planar(kHalf, {1, 1, 400, 800})},
      {"mirror", AvgPool{2, {31, 12}, {1}, Padding::symmetric({15, 0})},
       planar(kFloat, {2, 1, 40, 45}), kBackward},
      {"mirror", AvgPool{3, {3, 5, 7}, {1}}, packed(kHalf, {1, 4, 6, 5, 9}), kBackward},
      {"spread", AdaptiveAvgPool{2, {1}}, planar(kHalf, {2, 12, 7, 7}), kBackward},
      {"spread", max_pool(2, 10, 12, 4, Offsets), planar(kFloat, {1, 3, 21, 40}), kBackward},
      {"spread", AdaptiveMaxPool{2, {1}, Flat}, planar(kHalf, {2, 3, 6, 10}), kBackward},
      {"spread", max_pool(2, 7, 8, 2, Offsets), packed(kFloat, {2, 8, 21, 20}), kBackward},
      {"sweep", max_pool(2, 13, 1, 6, Offsets), planar(kHalf, {3, 7, 19, 19})},
      {"sweep", max_pool(2, 25, 1, 12, None), planar(kFloat, {1, 1, 70, 300})},
      {"sweep", avg_pool(2, 11, 2, 5), packed(kFloat, {1, 19, 30, 31})},
      {"sweep", max_pool(1, 61, 2, 30, Flat), planar(kBrain, {3, 7, 700})},
      {"sweep", max_pool(1, 37, 2, 5, None), planar(kFloat, {1, 2, 5000})},
      {"sweep", max_pool(2, 13, 2, 6, Flat, 3), planar(kFloat, {1, 2, 70, 95})},
      {"two_pass", max_pool(2, 61, 1, 30, None), packed(kBrain, {2, 72, 37, 70})},
      {"two_pass", avg_pool(2, 21, 2, 10), packed(kHalf, {2, 19, 45, 50})},
      {"two_pass", max_pool(2, 35, 1, 4, None), planar(kHalf, {2, 3, 70, 100})},
      {"scatter", max_pool(2, 13, 1, 6, Offsets), planar(kHalf, {2, 3, 40, 41}), kBackward},
      {"scatter", max_pool(1, 34, 1, 16, Flat), planar(kFloat, {2, 19, 70}), kBackward},
      {"scatter", AdaptiveMaxPool{3, {3, 9, 4}, Flat}, packed(kFloat, {1, 5, 7, 6, 9}), kBackward},
      {"nearest", resize(Mode::Nearest, {30, 46}), planar(kFloat, {1, 3, 15, 22})},
      {"nearest", resize(Mode::NearestExact, {4, 11, 13}), packed(kByte, {2, 3, 3, 17, 9})},
      {"copy", resize(Mode::Bicubic, {37, 51}), packed(kByte, {2, 3, 37, 51})},
      {"copy", resize(Mode::Bilinear, {9, 7}), planar(kFloat, {1, 3, 9, 7}), kBackward},
      {"nearest", resize(Mode::Bicubic, {9, 7}), packed(kBrain, {2, 16, 1, 1})},
      {"direct", resize(Mode::Bilinear, {40, 64}), planar(kBrain, {2, 3, 17, 21})},
      {"direct", resize(Mode::Bicubic, {20, 24}), packed(kByte, {2, 3, 37, 51})},
      {"direct", resize(Mode::Trilinear, {9, 7, 12}), packed(kHalf, {1, 16, 5, 9, 7})},
      {"direct", resize(Mode::Nearest, {30, 44}), planar(kFloat, {1, 3, 15, 22})},
      {"direct", AdaptiveAvgPool{2, {29, 21}}, planar(kBrain, {1, 3, 13, 50}), kBackward},
      {"separable", resize(Mode::Bicubic, {13, 17}, true), packed(kFloat, {2, 3, 47, 60})},
      {"separable", resize(Mode::Bilinear, {48, 48}), packed(kBrain, {1, 80, 7, 9}), kBackward},
      {"separable", AdaptiveAvgPool{2, {6}}, planar(kHalf, {2, 3, 56, 56})},
      {"pixels", resize(Mode::Bicubic, {37, 70}, true), packed(kByte, {2, 3, 90, 152})},
      {"pixels", resize(Mode::Lanczos, {40, 36}, true), planar(kByte, {2, 3, 31, 101})},
      {"pixels", resize(Mode::Bilinear, {9, 33}, true), planar(kByte, {1, 2, 50, 200})},
      {"general", max_pool(2, 3, 2, 1, Offsets, 2), planar(DType::Float64, {1, 2, 9, 9}),
       kBackward},
      {"general", resize(Mode::Trilinear, {3, 9, 4}, true), planar(kByte, {1, 2, 7, 6, 9})},
      {"dense_input", {}, {kBrain, {}, {5, 264}, {1, 5}}, false, 19},
      {"dense_input", {}, {kFloat, {}, {3, 33}, {70, 2}}, false, 8, kOpposed},
      {"column_linear", {}, planar(kFloat, {3, 2052}), false, 204, kOpposed},
      {"column_linear", {}, planar(kBrain, {19, 1077}), false, 37, kOpposed},
      {"tensor_linear", {}, planar(kBrain, {11, 1096}), false, 37},
      {"tensor_linear", {}, planar(kHalf, {2, 2312}), false, 11},
      {"tensor_linear", {}, planar(kHalf, {19, 77}), false, 9},
      {"dot_linear", {}, planar(kFloat, {3, 2052}), false, 37},
      {"dot_linear", {}, planar(kFloat, {5, 3301}), false, 7},
      {"dot_linear", {}, planar(DType::Float64, {18, 33}), false, 5},
  };
  return all;
}

const std::vector<Sample>& long_sums() {
  const auto sum = [](const Dims& kernel, const Dims& stride) {
    return AvgPool{
        .rank = kernel.size(), .kernel_size = kernel, .stride = stride, .divisor_override = 1};
  };
  const MaxPool tall{.kernel_size = {3000, 1}, .stride = {1}, .indices = Indices::Flat};
  const MaxPool wide{.rank = 1, .kernel_size = {1200}, .stride = {1}, .indices = Indices::Offsets};
  constexpr DType kDouble = DType::Float64;
  static const std::vector<Sample> all{
      {"team", sum({1, 1 << 20}, {1}), channels_last(kFloat, {1, 2, 1, 1 << 20})},
      {"team", sum({900, 900}, {1}), contiguous(kDouble, {1, 1, 900, 900})},
      {"general", sum({40, 50}, {1}), contiguous(kDouble, {1, 1, 40, 51})},
      {"general", resize(Mode::Nearest, {8, 100'000}), contiguous(kFloat, {1, 1, 1, 1}), kBackward},
      {"sweep", sum({3000, 1}, {1}), contiguous(kFloat, {1, 1, 3020, 2})},
      {"sweep", sum({1, 3000}, {1, 3000}), contiguous(kDouble, {1, 1, 1, 6000})},
      {"two_pass", sum({4, 3000}, {1}), channels_last(kFloat, {1, 4, 6, 3020})},
      {"separable", sum({60, 60, 1}, {1}), contiguous(kFloat, {1, 1, 60, 61, 3})},
      {"separable", resize(Mode::Nearest, {2000, 600}), contiguous(kDouble, {1, 1, 2, 1}),
       kBackward},
      {"scatter", tall, contiguous(kFloat, {1, 1, 5999, 1}), kBackward},
      {"scatter", wide, contiguous(kDouble, {1, 1, 2399}), kBackward},
  };
  return all;
}

Sample random_sample(unsigned seed) {
  Dice dice(seed);
  const auto rank = static_cast<int>(dice.among({1, 2, 2, 2, 3}));
  Dims shape{dice.between(1, 2), dice.among({1, 3, 4, 8, 19, 40})};
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t most = (rank == 1 ? 300 : rank == 2 ? 48 : 16) / (shape[1] > 8 ? 2 : 1);
    shape.push_back(dice.flip() ? dice.between(1, most) : 8 * dice.between(1, most / 8));
  }
  Sample sample;
  sample.backward = dice.between(0, 2) == 0;
  DType dtype = dice.among({kHalf, kBrain, kFloat, kFloat, DType::Float64});
  const std::int64_t family = dice.between(0, 2);
  if (family == 2) {
    sample.op = random_resize(dice, shape);
    if (!sample.backward && dice.between(0, 2) == 0) dtype = kByte;
  } else {
    const Indices saved = dice.among({Indices::Flat, Indices::Offsets});
    sample.op = random_pool(dice, shape, family == 0,
                            sample.backward || dice.flip() ? saved : Indices::None);
    if (family == 0 && !sample.backward && dice.between(0, 3) == 0) {
      dtype = dice.among({kByte, DType::Int8, DType::Int16, DType::UInt32, DType::Int64});
    }
  }
  // Some inputs are crops of a larger tensor.
  Dims whole = shape;
  if (dice.between(0, 3) == 0)
    whole[static_cast<int>(dice.between(1, rank + 1))] += dice.among({1, 8});
  // Transposed, a plain max_pool1d has one layout on the CPU and another on CUDA, as in PyTorch.
  const auto* const pool = std::get_if<MaxPool>(&*sample.op);
  const bool is_plain = rank == 1 && pool != nullptr && pool->indices == Indices::None;
  sample.input = (dice.flip() || is_plain ? contiguous : channels_last)(dtype, whole, {});
  sample.input.shape = shape;
  sample.opposed = dice.between(0, 4) == 0;
  return sample;
}

}  // namespace transom::test

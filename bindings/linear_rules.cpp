// The thresholds past which `linear` is the array library's, and the timings behind them.
#include "linear_rules.hpp"

#include "core/arithmetic.hpp"

namespace transom::python {
namespace {

struct Weight {
  DType dtype;
  std::int64_t outputs;
  std::int64_t features;
  bool is_transposed;

  [[nodiscard]] std::int64_t elements() const {
    return core::saturating_product(outputs, features);
  }
  /// Each output ends with a sum across a vector or a warp, which only a long row pays for.
  [[nodiscard]] bool has_many_rows_under(std::int64_t length) const {
    return outputs > 16 && features < length;
  }
};

/// It doubles PyTorch's rate. transom does without, since it flushes subnormal numbers.
bool has_bfloat16_dot_product() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool is_slow_on_cpu(const Weight& weight) {
  // Handing so small a product off would cost more than it can save.
  if (weight.features <= 32 && weight.elements() <= 8192) return false;
  if (weight.dtype == DType::Float16) return false;
  if (weight.dtype == DType::BFloat16 && has_bfloat16_dot_product() &&
      (weight.is_transposed || weight.elements() < 1 << 23)) {
    return true;
  }
  // On an Ice Lake core, 16 transposed float32 outputs took 3.6 times PyTorch's time, and 196 2.2.
  if (weight.is_transposed && size_of(weight.dtype) >= 4 && weight.outputs < 256) return true;
  // At 1,024 outputs, float32 rows of 16 bytes took up to 8 times PyTorch's time, of 256 bytes 1.9,
  // and of 1 KiB 1.1.
  return weight.has_many_rows_under(1536 / size_of(weight.dtype));
}

bool is_slow_on_cuda(const Weight& weight) {
  // cuBLAS multiplies a transposed weight on tensor cores, or splits the sums of a large one.
  if (weight.is_transposed && (size_of(weight.dtype) == 2 || weight.elements() > 1 << 22)) {
    return true;
  }
  // On an H200, 448 features by 104,208 outputs and 10,112 by 312 took 1.1 times PyTorch's time.
  return weight.has_many_rows_under(weight.outputs > 65'536 ? 512 : 128) ||
         (weight.features > 8192 && weight.outputs < 512);
}

}  // namespace

bool is_large_batch(const TensorSpec& input) {
  std::int64_t rows = 1;
  for (int axis = 0; axis + 1 < input.shape.size(); ++axis) {
    rows = core::saturating_product(rows, input.shape[axis]);
  }
  return rows > kMaxLinearRows;
}

bool is_slow_weight(const TensorSpec& weight) {
  const bool has_dense_rows = weight.shape[1] == 1 || weight.strides[1] == 1;
  const bool has_dense_columns = weight.shape[0] > 1 && weight.strides[0] == 1;
  if (!has_dense_rows && !has_dense_columns) return true;
  const Weight facts{weight.dtype, weight.shape[0], weight.shape[1], !has_dense_rows};
  return weight.device.type == DeviceType::Cpu ? is_slow_on_cpu(facts) : is_slow_on_cuda(facts);
}

}  // namespace transom::python

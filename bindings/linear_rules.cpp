// The thresholds past which `linear` is the array library's, and the timings behind them.
#include "linear_rules.hpp"

#include "core/arithmetic.hpp"

namespace transom::python {

bool is_large_batch(const TensorSpec& input) {
  std::int64_t rows = 1;
  for (int axis = 0; axis + 1 < input.shape.size(); ++axis) {
    rows = core::saturating_product(rows, input.shape[axis]);
  }
  return rows > kMaxLinearRows;
}

bool is_slow_weight(const TensorSpec& weight) {
  const std::int64_t outputs = weight.shape[0];
  const std::int64_t features = weight.shape[1];
  const bool has_dense_rows = features == 1 || weight.strides[1] == 1;
  const bool has_dense_columns = outputs > 1 && weight.strides[0] == 1;
  if (!has_dense_rows && !has_dense_columns) return true;

  // Each output ends with a sum across a vector or a warp, which only a long row pays for.
  const bool has_many_outputs = outputs > 16;
  if (weight.device.type == DeviceType::Cpu) {
    // At 1,024 outputs, float32 rows of 16 bytes took up to 8 times PyTorch's time, of 256 bytes
    // 1.9, and of 1 KiB 1.1. PyTorch's float16 was the slower at every length.
    const bool has_short_rows = features < 1024 / size_of(weight.dtype);
    return has_many_outputs && has_short_rows && weight.dtype != DType::Float16;
  }
  // cuBLAS multiplies a transposed weight on tensor cores, or splits the sums of a large one.
  if (!has_dense_rows && (size_of(weight.dtype) == 2 || outputs * features > 1 << 22)) return true;
  // On an H200, 448 features by 104,208 outputs and 10,112 by 312 took 1.1 times PyTorch's time.
  return (features < 128 && has_many_outputs) || (features < 512 && outputs > 65'536) ||
         (features > 8192 && outputs < 512);
}

}  // namespace transom::python

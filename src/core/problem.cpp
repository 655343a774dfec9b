#include "core/problem.hpp"

#include "core/check.hpp"

namespace transom::core {

std::int64_t Problem::source_elements() const {
  if (family == Family::Linear) return product.rows * product.in_features;
  return batch * planes * inner * source_size(kDepth) * source_size(kHeight) * source_size(kWidth);
}

std::int64_t Problem::result_elements() const {
  if (family == Family::Linear) return product.rows * product.out_features;
  return batch * planes * inner * result_size(kDepth) * result_size(kHeight) * result_size(kWidth);
}

std::int64_t Problem::window_taps() const {
  return saturating_product(saturating_product(axes[kDepth].taps, axes[kHeight].taps),
                            axes[kWidth].taps);
}

void Problem::merge_batch_into_planes() {
  const std::array all{&source, &result, &indices};
  for (const Strides* strides : all) {
    const bool follows = strides->batch == strides->plane * planes;
    if (!follows && planes > 1 && batch > 1) return;
  }
  for (Strides* strides : all) {
    if (planes == 1) strides->plane = strides->batch;
    strides->batch = 0;
  }
  planes *= batch;
  batch = 1;
}

}  // namespace transom::core

// The `linear` kernel: products of a few rows of input with weights that are read as they lie.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "core/check.hpp"
#include "cpu/box.hpp"
#include "cpu/element.hpp"
#include "cpu/kernels.hpp"
#include "cpu/linear/dot_simd.hpp"
#include "cpu/runtime/parallel.hpp"

namespace transom::cpu {
namespace {

using core::Product;
using simd::kPanelRows;

// Transposed weights are copied this many rows at a time.
constexpr int64_t kBandRows = int64_t{4} * kPanelRows;

/// A Zen 5 core reads 30 GB/s from one stream, and 24 from eight. Earlier cores need several.
bool prefers_one_stream() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
  return false;
#endif
}

/// Streams the weights, as they lie, past up to 16 rows of input.
class Linear final : public core::Program {
 public:
  explicit Linear(const Product& product) : dtype_(product.dtype), product_(product) {}

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t cost = core::saturating_product(product_.out_features * product_.in_features,
                                                  product_.rows / 2 + 1);
    const int64_t panels = ceil_div<int64_t>(product_.out_features, kPanelRows);
    share(context, panels, cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      const Range features{first * kPanelRows, std::min(last * kPanelRows, product_.out_features)};
      for (int64_t m = 0; m < product_.rows; m += simd::kMostDotRows) {
        const Range rows{m, std::min(m + simd::kMostDotRows, product_.rows)};
        dispatch_floating(dtype_,
                          [&]<class T>(T) { multiply<T>(buffers, rows, features, scratch); });
      }
    });
  }

 private:
  /// Copies rows of a matrix so that each is dense, and padded with zeros.
  const std::byte* dense_copy(const void* matrix, Product::Matrix strides, Range rows,
                              Buffer& buffer, Scratch& scratch) const {
    const Sizes size{1, 1, rows.last - rows.first, product_.in_features, 1};
    const Box copy = allocate_box(buffer, dtype_, size, pitch_);
    for (int64_t row = 0; row < size[kY]; ++row) {
      std::memset(copy.from({0, 0, row, size[kX], 0}).data, 0,
                  (pitch_ - size[kX]) * size_of(dtype_));
    }
    const Box whole = view_of(matrix, dtype_, {0, 0, strides.row, strides.column, 0});
    copy_box(whole.from({0, 0, rows.first, 0, 0}), copy, size, scratch);
    return copy.data;
  }

  const void* packed_input(const Buffers& buffers, Range rows, Scratch& scratch) const {
    Buffer& kept = scratch[Scratch::kOtherValues];
    const bool widens = size_of(dtype_) == 2;
    const std::byte* dense = dense_copy(buffers.source, product_.source, rows,
                                        widens ? scratch[Scratch::kValues] : kept, scratch);
    if (!widens) return dense;
    const int64_t elements = (rows.last - rows.first) * pitch_;
    auto* const widened = kept.reserve_array<float>(elements);
    simd::widen_for_dot(dtype_, dense, widened, elements);
    return widened;
  }

  template <class T>
  void multiply(const Buffers& buffers, Range rows, Range features, Scratch& scratch) const {
    const int64_t count = rows.last - rows.first;
    const void* packed = packed_input(buffers, rows, scratch);
    const bool is_dense = product_.weight.column == 1;
    const int64_t band_rows = !is_dense                 ? kBandRows
                              : streams_ && !is_serial_ ? features.last - features.first
                                                        : kPanelRows;
    for (int64_t first = features.first; first < features.last; first += band_rows) {
      const Range band{first, std::min(first + band_rows, features.last)};
      const int64_t pitch = is_dense ? product_.weight.row : pitch_;
      const auto* weights =
          is_dense ? static_cast<const T*>(buffers.weight) + first * pitch
                   : reinterpret_cast<const T*>(dense_copy(buffers.weight, product_.weight, band,
                                                           scratch[Scratch::kValues], scratch));
      // A band's panels interleave, so each row carries on where one of the last panel's ended.
      const int64_t panels = ceil_div<int64_t>(band.last - first, kPanelRows);
      for (int64_t n = first; n < first + panels; ++n) {
        std::array<Builtin<T>, simd::kMostDotRows * kPanelRows> sums;  // NOLINT(*-member-init)
        simd::dot({.dtype = dtype_,
                   .packed = packed,
                   .packed_pitch = pitch_,
                   .rows = static_cast<int>(count),
                   .weights = weights + (n - first) * pitch,
                   .weight_pitch = panels * pitch,
                   .weight_rows = static_cast<int>(ceil_div(band.last - n, panels)),
                   .next_panel = (panels > 1 ? 1 : kPanelRows) * pitch,
                   .streams = streams_ && is_dense,
                   .is_serial = is_serial_ && is_dense,
                   .length = product_.in_features,
                   .sums = sums.data()});
        write<T>(buffers, rows, {n, band.last}, panels, sums.data());
      }
    }
  }

  /// The sums are those of every `step`th feature.
  template <class T>
  void write(const Buffers& buffers, Range rows, Range features, int64_t step,
             const Builtin<T>* sums) const {
    for (int64_t m = rows.first; m < rows.last; ++m, sums += kPanelRows) {
      const Builtin<T>* next = sums;
      for (int64_t n = features.first; n < features.last; n += step) {
        Builtin<T> sum = *next++;
        if (product_.has_bias != 0) {
          sum += value_of(static_cast<const T*>(
              buffers.bias)[m * product_.bias.row + n * product_.bias.column]);
        }
        // Blocks of different sizes may keep different NaNs.
        if (std::isnan(sum)) sum = std::numeric_limits<Builtin<T>>::quiet_NaN();
        static_cast<T*>(buffers.result)[m * product_.result.row + n * product_.result.column] =
            element_of<T>(sum);
      }
    }
  }

  DType dtype_;
  Product product_;
  // Weights that are in the cache are quicker to take in order.
  bool streams_ = product_.out_features * product_.in_features > kCachedBytes / size_of(dtype_);
  bool is_serial_ = streams_ && product_.rows == 1 && size_of(dtype_) >= 4 && prefers_one_stream();
  // One more unit of padding keeps rows whose length is a power of two out of each other's way.
  int64_t pitch_ = round_up(product_.in_features + 1, simd::kDotPadding);
};

Estimate estimate(const Product& product) {
  if (product.in_features == 0) return Estimate::declined("there is nothing to multiply");
  return Estimate::suited();
}

}  // namespace

core::Kernel linear_kernel() {
  return core::Kernel::for_kind<Product, estimate, build_one_variant<Linear, Product>>("linear");
}

}  // namespace transom::cpu

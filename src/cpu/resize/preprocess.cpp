// The `preprocess` kernel. It takes each image in bands of rows: resizes them into scratch memory,
// normalises them into the result, and fills the border around them.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "cpu/kernels.hpp"
#include "cpu/resize/image_resizer.hpp"
#include "cpu/runtime/huge_pages.hpp"
#include "cpu/runtime/parallel.hpp"
#include "cpu/simd/move.hpp"

namespace transom::cpu {
namespace {

class Preprocessing final : public core::Program {
 public:
  explicit Preprocessing(core::ImageBatch batch) : batch_(std::move(batch)) {
    const auto is_padded = [&](const core::Image& image) {
      return image.region.height < height_ || image.region.width < width_;
    };
    if (std::ranges::any_of(batch_.images, is_padded)) make_border();
  }

  void run(const Buffers& buffers, const Context& context) const override {
    const int64_t images = batch_.shape[0];
    const int64_t elements = batch_.result_elements();
    advise_huge_pages(buffers.result, elements * size_of(batch_.dtype));
    const int64_t cost = 16 * elements;
    // An image is cut into bands only if there are too few for the threads, or if it is large.
    const int64_t wanted =
        std::max(ceil_div<int64_t>(threads_for(context, cost), images), (elements / images) >> 20);
    const int64_t band = ceil_div(height_, wanted);
    const int64_t bands = ceil_div(height_, band);
    const Dims& strides = batch_.strides;
    const Box result =
        view_of(buffers.result, batch_.dtype, {strides[0], 0, strides[2], strides[3], strides[1]});
    share(context, images * bands, cost, [&](int64_t first, int64_t last) {
      Scratch scratch;
      ImageResizer resizer(channels_);
      for (int64_t at = first; at < last; ++at) {
        const int64_t top = at % bands * band;
        fill_rows(batch_.images[at / bands], {top, std::min(top + band, height_)},
                  result.from({at / bands, 0, 0, 0, 0}), resizer, scratch);
      }
    });
  }

 private:
  /// The strides of `rows` rows in the result's layout.
  [[nodiscard]] Sizes dense_strides(int64_t rows, int64_t width) const {
    return is_interleaved_ ? Sizes{0, 0, width * channels_, channels_, 1}
                           : Sizes{0, 0, width, 1, rows * width};
  }

  /// One row of it, in the result's dtype and layout.
  void make_border() {
    border_.resize(width_ * channels_ * size_of(batch_.dtype) / sizeof(double) + 1);
    if (batch_.fills_with_zeros) return;
    Scratch scratch;
    deliver(view_of(batch_.fill.data(), DType::UInt8, {0, 0, 0, 0, 1}),
            view_of(border_.data(), batch_.dtype, dense_strides(1, width_)), 1, width_, scratch);
  }

  void fill_rows(const core::Image& image, Range rows, const Box& result, ImageResizer& resizer,
                 Scratch& scratch) const {
    const auto [top, left, height, width] = image.region;
    const Range inside{std::clamp(top, rows.first, rows.last),
                       std::clamp(top + height, rows.first, rows.last)};
    const auto fill_border = [&](Range down, Range across) {
      Box border = view_of(border_.data(), batch_.dtype, dense_strides(1, width_));
      border.strides[kY] = 0;
      const Sizes size{1, 1, down.last - down.first, across.last - across.first, channels_};
      if (volume(size) > 0)
        copy_box(border, result.from({0, 0, down.first, across.first, 0}), size, scratch);
    };
    fill_border({rows.first, inside.first}, {0, width_});
    fill_border(inside, {0, left});
    fill_border(inside, {left + width, width_});
    fill_border({inside.last, rows.last}, {0, width_});
    if (inside.first == inside.last) return;
    deliver(resizer.resize(image, {inside.first - top, inside.last - top}, scratch),
            result.from({0, 0, inside.first, left, 0}), inside.last - inside.first, width, scratch);
  }

  /// From pixels in any layout to the result's layout and dtype.
  void deliver(Box pixels, const Box& result, int64_t rows, int64_t width, Scratch& scratch) const {
    const Sizes size{1, 1, rows, width, channels_};
    if (batch_.dtype == DType::UInt8) return copy_box(pixels, result, size, scratch);
    if (pixels.strides != dense_strides(rows, width)) {
      const Box dense{scratch[Scratch::kDenseResult].reserve(volume(size)), DType::UInt8,
                      dense_strides(rows, width)};
      copy_box(pixels, dense, size, scratch);
      pixels = dense;
    }
    const int64_t together = is_interleaved_ ? channels_ : 1;
    const int64_t rows_at_once = width == width_ ? rows : 1;
    for (int64_t c = 0; c < channels_; c += together) {
      for (int64_t y = 0; y < rows; y += rows_at_once) {
        const auto* from = reinterpret_cast<const std::uint8_t*>(pixels.from({0, 0, y, 0, c}).data);
        std::byte* const to = result.from({0, 0, y, 0, c}).data;
        const int64_t count = rows_at_once * width * together;
        if (batch_.dtype == DType::Int64) {
          std::copy_n(from, count, reinterpret_cast<int64_t*>(to));
        } else {
          simd::normalise({from, count, std::span(batch_.gain).subspan(c, together),
                           std::span(batch_.offset).subspan(c, together), to, batch_.dtype});
        }
      }
    }
  }

  core::ImageBatch batch_;
  int64_t channels_ = batch_.shape[1];
  int64_t height_ = batch_.shape[2];
  int64_t width_ = batch_.shape[3];
  bool is_interleaved_ = batch_.strides[3] > 1;
  std::vector<double> border_;  // Doubles, for their alignment.
};

}  // namespace

core::Kernel preprocess_kernel() {
  using core::ImageBatch;
  return core::Kernel::for_kind<ImageBatch, always_suited<ImageBatch>,
                                build_one_variant<Preprocessing, ImageBatch>>("preprocess");
}

}  // namespace transom::cpu

// The gradient of pooling whose windows do not overlap, of any size: each input has at most one
// reader. A thread writes one pack, of channels or of columns.
#pragma once

#include "cuda/kernels/pooling.cuh"

namespace transom::cuda {

template <class Config>
class Spread {
  using T = typename Config::Element;
  using Index = typename Config::Index;

  static constexpr int kLanes = Config::kLanes;
  static constexpr int kColumns = Config::kStoreColumns;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const SpreadArguments& arguments) {
    const Shape& shape = arguments.shape;
    wait_for_earlier_kernels();
    TRANSOM_UNROLL for (int turn = 0; turn < Config::kPacksPerThread; ++turn) {
      const int number = thread_number<Config, Config::kPacksPerThread>(turn);
      if (number >= arguments.items.count) return;
      Item item = locate<Config>(arguments.items, number);
      item.at[kWidth] *= kColumns;
      Real<T> shares[kColumns * kLanes];
      TRANSOM_UNROLL for (int column = 0; column < kColumns; ++column) {
        share(pointers, arguments, item, column, &shares[column]);
      }
      store(result_plane<Config>(pointers, shape, item.plane, item.pack * kLanes)
                .at(item.at[kDepth], item.at[kHeight], item.at[kWidth]),
            Pack<T, kColumns * kLanes>::of([&](int at) { return shares[at]; }));
    }
  }

 private:
  TRANSOM_INLINE static void share(const Pointers& pointers, const SpreadArguments& arguments,
                                   const Item& item, int column, Real<T>* shares) {
    const Shape& shape = arguments.shape;
    int reader[3] = {};
    int index = 0;
    int count = 1;
    bool is_read = true;
    TRANSOM_UNROLL for (int a = Config::kHasDepth ? kDepth : kHeight; a < 3; ++a) {
      BasicAxis<int> axis = shape.axes[a];
      axis.sampling = Sampling::Sliding;
      axis.dilation = 1;
      const int further = a == kWidth ? column : 0;
      const int position = item.at[a] + further;
      // Columns with one reader then share its division and its loads.
      reader[a] = (Config::kOneReader ? item.at[a] : position) + axis.pad_before;
      const int tap = arguments.strides[a].take(reader[a]) + (Config::kOneReader ? further : 0);
      if constexpr (!Config::kWindowsTile) is_read &= tap < axis.taps && reader[a] < axis.out;
      count *= greater(core::divisor(axis, reader[a]), 1);
      index = Config::kIndexForm == IndexForm::Flat ? index + position * shape.flat_step[a]
                                                    : index * axis.taps + tap;
    }
    const auto load_reader = [&](const auto& plane) {
      return load_if<kLanes>(is_read, plane.at(reader[kDepth], reader[kHeight], reader[kWidth]));
    };
    const int channel = item.pack * kLanes;
    const auto gradients = load_reader(source_plane<Config>(pointers, shape, item.plane, channel));
    if constexpr (Config::kReduction == Reduction::Max) {
      const auto winners = load_reader(indices_plane<Config>(pointers, shape, item.plane, channel));
      TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
        shares[lane] = static_cast<int>(winners[lane]) == index ? widen(gradients[lane]) : 0;
      }
    } else {
      const Mean<T> mean = mean_over<Config>(shape, static_cast<Real<T>>(count));
      TRANSOM_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
        shares[lane] = mean.of(widen(gradients[lane]));
      }
    }
  }
};

}  // namespace transom::cuda

// Resizes the logits of a volume along its depth alone, into dense planes of reals. That halves the
// loads of every output that is then made from them.
#pragma once

#include "cuda/kernels/logit_column.cuh"

namespace transom::cuda {

template <class Config>
class LogitSlices {
  using T = typename Config::Element;
  using R = Real<T>;
  static constexpr int kSlices = Config::kDepthTaps;

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const LogitArguments& arguments) {
    int item = thread_number<Config>();
    wait_for_earlier_kernels();
    if (item >= arguments.slice_pixels) return;
    const int x = arguments.inputs[kWidth].take(item);
    const int y = arguments.inputs[kHeight].take(item);
    const int z = arguments.slices.take(item);
    const auto depth = cells_along<Config>(arguments, kDepth);
    const T* sources[kSlices];
    R weights[kSlices];
    TRANSOM_UNROLL for (int k = 0; k < kSlices; ++k) {
      weights[k] = depth.template weight<R>(z, k);
      sources[k] = static_cast<const T*>(pointers.source) +
                   offset_in(arguments.logits, item, depth.input_at(depth.cell_of(z) + k), y, x);
    }
    R* const result =
        static_cast<R*>(pointers.result) + offset_in(arguments.slice_logits, item, z, y, x);
    constexpr int kInFlight = 4;
    for (int first = 0; first < arguments.classes; first += kInFlight) {
      R logits[kInFlight];
      TRANSOM_UNROLL for (int at = 0; at < kInFlight; ++at) {
        const Long offset = lesser(first + at, arguments.classes - 1) * arguments.logits.plane;
        logits[at] = weighted(weights, [&](int k) { return widen(sources[k][offset]); });
      }
      TRANSOM_UNROLL for (int at = 0; at < kInFlight; ++at) {
        if (first + at < arguments.classes)
          result[(first + at) * arguments.slice_logits.plane] = logits[at];
      }
    }
  }
};

}  // namespace transom::cuda

// Copies one run of memory, 16 bytes at a time.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace transom::cuda {

template <class Config>
class Copy {
  using T = typename Config::Element;

  static constexpr int kPack = 16 / sizeof(T);

 public:
  TRANSOM_INLINE static void run(const Pointers& pointers, const CopyArguments& arguments) {
    const T* const source = static_cast<const T*>(pointers.source);
    T* const result = static_cast<T*>(pointers.result);
    const Long first = (Long{blockIdx.x} * Config::kThreads + threadIdx.x) * kPack;
    wait_for_earlier_kernels();
    if (first + kPack <= arguments.elements)
      return store(result + first, load<kPack>(source + first));
    for (Long at = first; at < arguments.elements; ++at) result[at] = source[at];
  }
};

}  // namespace transom::cuda

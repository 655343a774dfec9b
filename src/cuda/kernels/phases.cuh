// Turns a dilated problem into undilated ones. Along an axis, every so many outputs have all their
// taps on one lattice of the inputs. Those outputs and that lattice are a *phase*.
#pragma once

#include "cuda/kernels/addressing.cuh"

namespace transom::cuda {

/// Takes a phase off a block's `number`, and narrows the pointers and the shape to it. Returns what
/// must be added to that shape's indices.
template <class Config>
TRANSOM_INLINE int enter_phase(Pointers& pointers, Shape& shape, const Divisor (&phases)[3],
                               int& number) {
  using T = typename Config::Element;
  int first_index = 0;
  TRANSOM_UNROLL for (int a = kWidth; a >= kDepth; --a) {
    BasicAxis<int>& axis = shape.axes[a];
    const int count = static_cast<int>(phases[a].value);
    const int phase = phases[a].take(number);
    const int origin = phase * axis.stride - axis.pad_before;
    axis.pad_before = ceil_div(greater(-origin, 0), axis.dilation);
    const int first = origin + axis.pad_before * axis.dilation;
    pointers.source = static_cast<const T*>(pointers.source) + Long{first} * shape.source.axis[a];
    pointers.result = static_cast<T*>(pointers.result) + Long{phase} * shape.result.axis[a];
    pointers.indices = static_cast<typename Config::Index*>(pointers.indices) +
                       Long{phase} * shape.indices.axis[a];
    first_index += first * shape.flat_step[a];

    shape.source.axis[a] *= axis.dilation;
    shape.flat_step[a] *= axis.dilation;
    shape.result.axis[a] *= count;
    shape.indices.axis[a] *= count;
    axis.in = ceil_div(axis.in - first, axis.dilation);
    axis.out = ceil_div(axis.out - phase, count);
    axis.stride = axis.stride * count / axis.dilation;
  }
  return Config::kIndexForm == IndexForm::Flat ? first_index : 0;
}

}  // namespace transom::cuda

// What NVRTC gives every kernel, for the host's compiler. No system header, to keep builds quick.
#pragma once

#include "block.hpp"

#define __CUDACC_RTC__
#define __device__
#define __forceinline__ inline
#define threadIdx (emulator::current().thread)
#define blockIdx (emulator::current().block)
#define blockDim (emulator::current().threads)
#define gridDim (emulator::current().blocks)
#define __syncthreads emulator::synchronize_block

#define memcpy __builtin_memcpy
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define floor __builtin_floor
#define floorf __builtin_floorf
#define rintf __builtin_rintf

inline void __syncwarp() {
  unsigned words[32] = {};
  emulator::exchange_in_warp(words, 1, words);
}

inline double sinpi(double x) { return __builtin_sin(x * 3.141592653589793); }
inline float sinpif(float x) { return static_cast<float>(sinpi(x)); }

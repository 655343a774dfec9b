// Every line of PTX that the kernels use. The tests' emulator replaces this one file.
#pragma once

#include "core/window.hpp"

// Lets a kernel refer to a parameter without copying it.
#if __CUDA_ARCH__ >= 700
#define TRANSOM_PARAMETER const __grid_constant__
#else
#define TRANSOM_PARAMETER const
#endif

// Defines a stub's entry point.
#define TRANSOM_KERNEL(entry, Kernel, Arguments)                                          \
  extern "C" __global__ void __launch_bounds__(Config::kThreads, Config::kResidentBlocks) \
      entry(TRANSOM_PARAMETER Pointers pointers, TRANSOM_PARAMETER Arguments arguments) { \
    Kernel<Config>::run(pointers, arguments);                                             \
  }

namespace transom::cuda {

/// Whether two 16-bit floats in one register can be compared at once.
inline constexpr bool kHasPairs = __CUDA_ARCH__ >= 900;

TRANSOM_INLINE unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return bytes;
}

/// A kernel may start while the one before it in the stream is still running, and must call this
/// before it touches global memory. No pointer is __restrict__, or loads could move above it.
TRANSOM_INLINE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TRANSOM_INLINE unsigned shuffle_across(unsigned word, int distance) {
  return __shfl_xor_sync(0xffffffffU, word, distance);
}

/// A global `address` + `stride` x `steps`, where `steps` in bytes fits an int. This is one
/// instruction, where the compiler would reorder the sums into three.
template <class T>
TRANSOM_INLINE T* advanced(T* address, int stride, int steps = 1) {
  T* moved;
  const int bytes = steps * static_cast<int>(sizeof(T));
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(moved) : "r"(stride), "r"(bytes), "l"(address));
  __builtin_assume(__isGlobal(moved));
  return moved;
}

/// Hides where a value came from, so that the compiler neither shares nor repeats the work.
TRANSOM_INLINE int settled(int number) {
  asm volatile("{ .reg .b32 y; mov.b32 y, %%tid.y; xor.b32 %0, %0, y; }"
               : "+r"(number));  // Blocks have one row of threads.
  return number;
}
template <class T>
TRANSOM_INLINE T* settled(T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Starts bringing aligned bytes into the L2. It reads nothing, so it may come before the wait.
TRANSOM_INLINE void prefetch(const void* address, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

TRANSOM_INLINE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Each hexadecimal digit of `selector` picks one of the eight bytes of `low` and `high`.
TRANSOM_INLINE unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
  return __byte_perm(low, high, selector);
}

/// Two ints clamped to bytes, below the low half of `upper`.
TRANSOM_INLINE unsigned saturate_pair(int low, int high, unsigned upper) {
#if __CUDA_ARCH__ >= 750
  unsigned bytes;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(high), "r"(low), "r"(upper));
  return bytes;
#else
  return core::clamped(low, 0, 255) | core::clamped(high, 0, 255) << 8 | upper << 16;
#endif
}

/// The bits of `chosen` where the mask has ones. Left to the compiler, this is often three steps.
TRANSOM_INLINE unsigned blend(unsigned mask, unsigned chosen, unsigned other) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(result) : "r"(mask), "r"(chosen), "r"(other));
  return result;
}

/// Adds each share to its sum if that half of `pair` equals `number`, which is below 0x7c00.
TRANSOM_INLINE void add_where_equal(unsigned pair, int number, float& low_sum, float low_share,
                                    float& high_sum, float high_share) {
#if __CUDA_ARCH__ >= 530
  asm("{ .reg .pred low, high; setp.eq.f16x2 low|high, %2, %3;"
      "  @low add.rn.f32 %0, %0, %4; @high add.rn.f32 %1, %1, %5; }"
      : "+f"(low_sum), "+f"(high_sum)
      : "r"(pair), "r"(number * 0x10001), "f"(low_share), "f"(high_share));
#else
  if ((pair & 0xffffU) == number) low_sum += low_share;
  if (pair >> 16 == number) high_sum += high_share;
#endif
}

/// Left to the compiler, this may be a branch, behind which the load of `value` has to wait.
TRANSOM_INLINE float fused_unless_zero(float weight, float value, float sum) {
  asm("{ .reg .pred counts; setp.neu.f32 counts, %1, 0f00000000;"
      "  @counts fma.rn.f32 %0, %1, %2, %0; }"
      : "+f"(sum)
      : "f"(weight), "f"(value));
  return sum;
}

TRANSOM_INLINE float rough_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Within 2 + |x| units in the last place, and zero where it would be subnormal.
TRANSOM_INLINE float natural_exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.442695041F));
  return result;
}
TRANSOM_INLINE double natural_exp(double x) { return exp(x); }
TRANSOM_INLINE float natural_log(float x) { return logf(x); }
TRANSOM_INLINE double natural_log(double x) { return log(x); }

/// NaN if either is; +0 beats -0.
TRANSOM_INLINE float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : fmaxf(a, b);
#endif
}

TRANSOM_INLINE float half_to_float(unsigned short bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}

/// Two floats rounded to half or bfloat16, `low` in the low bits.
template <bool kBrain>
TRANSOM_INLINE unsigned round_pair(float low, float high) {
  unsigned pair;
#if __CUDA_ARCH__ >= 800
  if constexpr (kBrain) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
#else
  const auto one = [](float x) -> unsigned {
    const unsigned bits = __float_as_uint(x);
    if (kBrain) return x != x ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
  };
  pair = one(low) | one(high) << 16;
#endif
  return pair;
}

// Operations on pairs. A comparison gives a mask of 16 bits per element.
#define TRANSOM_PAIR_OPERATION(name, instruction)                             \
  template <bool kBrain>                                                      \
  TRANSOM_INLINE unsigned name(unsigned a, unsigned b) {                      \
    unsigned result;                                                          \
    if constexpr (kBrain) {                                                   \
      asm(instruction ".bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b)); \
    } else {                                                                  \
      asm(instruction ".f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));  \
    }                                                                         \
    return result;                                                            \
  }
TRANSOM_PAIR_OPERATION(pair_max_or_nan, "max.NaN")
TRANSOM_PAIR_OPERATION(pair_greater, "set.gt.u32")
TRANSOM_PAIR_OPERATION(pair_at_least, "set.ge.u32")
TRANSOM_PAIR_OPERATION(pair_unordered, "set.nan.u32")
#undef TRANSOM_PAIR_OPERATION

template <bool kBrain>
TRANSOM_INLINE unsigned pair_fused(unsigned a, unsigned b, unsigned sum) {
  if constexpr (kBrain) {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  }
  return sum;
}

/// The lesser int32, or in each half the lesser int16.
template <bool kHalves>
TRANSOM_INLINE unsigned least_integer(unsigned a, unsigned b) {
  if constexpr (kHalves) {
    asm("min.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("min.s32 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}

/// A warp's sums (16 x 8) += a (16 x 16) * b (16 x 8), in mma.m16n8k16's fragments.
template <bool kBrain>
TRANSOM_INLINE void multiply_tiles(float (&sums)[4], const unsigned (&a)[4],
                                   const unsigned (&b)[2]) {
#define TRANSOM_MMA(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kBrain) {
    TRANSOM_MMA("bf16");
  } else {
    TRANSOM_MMA("f16");
  }
#undef TRANSOM_MMA
}

/// The same in mma.m16n8k16's fragments of bytes. Those of `b` are unsigned.
template <bool kSigned>
TRANSOM_INLINE void multiply_byte_tiles(int (&sums)[4], const unsigned (&a)[2], unsigned b) {
#if __CUDA_ARCH__ >= 800
#define TRANSOM_MMA(type)                                                    \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.s32." type                 \
               ".u8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])  \
               : "r"(a[0]), "r"(a[1]), "r"(b))
#else
#define TRANSOM_MMA(type)                                       \
  for (int half = 0; half < 2; ++half)                          \
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." type     \
               ".u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"        \
               : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1]) \
               : "r"(a[half]), "r"(b))
#endif
  if constexpr (kSigned) {
    TRANSOM_MMA("s8");
  } else {
    TRANSOM_MMA("u8");
  }
#undef TRANSOM_MMA
}

/// Starts copying 4, 8 or 16 aligned bytes from global to shared memory.
template <int kBytes = 16>
TRANSOM_INLINE void start_copy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                 "n"(kBytes));
  }
#else
  struct alignas(kBytes) Piece {
    unsigned words[kBytes / 4];
  };
  *static_cast<Piece*>(to) = *static_cast<const Piece*>(from);
#endif
}

/// The same for 16 bytes that will not be read again; or for zeros, unless they are `wanted`.
TRANSOM_INLINE void start_last_copy(void* to, const void* from, bool wanted) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(address),
               "l"(from), "r"(wanted ? 16 : 0), "l"(policy)
               : "memory");
}

TRANSOM_INLINE void end_copy_group() { asm volatile("cp.async.commit_group;"); }

/// Waits for all but the calling thread's latest groups.
template <int kLatest>
TRANSOM_INLINE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLatest) : "memory");
}

/// Waits for all of the calling thread's copies.
TRANSOM_INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// 16 aligned bytes that are read once, and so should not displace anything from the L1.
TRANSOM_INLINE void load_once(const void* address, unsigned (&words)[4]) {
#if __CUDA_ARCH__ >= 750
#define TRANSOM_LOAD "ld.global.L1::no_allocate.L2::128B"
#else
#define TRANSOM_LOAD "ld.global.cg"
#endif
  asm volatile(TRANSOM_LOAD ".v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
#undef TRANSOM_LOAD
}

}  // namespace transom::cuda

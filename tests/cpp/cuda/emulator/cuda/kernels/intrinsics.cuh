// The kernels' PTX, in plain C++.
#pragma once

#define TRANSOM_KERNEL(entry, Kernel, Arguments)                            \
  extern "C" [[gnu::visibility("default")]] void entry(void** parameters) { \
    Kernel<Config>::run(*static_cast<Pointers*>(parameters[0]),             \
                        *static_cast<Arguments*>(parameters[1]));           \
  }

namespace transom::cuda {

inline constexpr bool kHasPairs = true;

inline unsigned char* shared_memory() { return emulator::current().shared; }
inline void wait_for_earlier_kernels() {}

inline void prefetch(const void* /*address*/, unsigned /*bytes*/) {}
inline void prefetch_line(const void* /*address*/) {}
inline float rough_reciprocal(float x) { return 1 / x; }
inline float natural_exp(float x) { return __builtin_exp2f(x * 1.442695041F); }
inline double natural_exp(double x) { return __builtin_exp(x); }
inline float natural_log(float x) { return __builtin_logf(x); }
inline double natural_log(double x) { return __builtin_log(x); }

template <class T>
T* advanced(T* address, int stride, int steps = 1) {
  return address + static_cast<long long>(stride) * steps;
}

template <class T>
T settled(T value) {
  return value;
}

inline unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long all = static_cast<unsigned long long>(high) << 32 | low;
  unsigned picked = 0;
  for (int at = 0; at < 4; ++at) picked |= (all >> (selector >> at * 4 & 7) * 8 & 255) << at * 8;
  return picked;
}

inline unsigned saturate_pair(int low, int high, unsigned upper) {
  return core::clamped(low, 0, 255) | core::clamped(high, 0, 255) << 8 | upper << 16;
}

inline unsigned blend(unsigned mask, unsigned chosen, unsigned other) {
  return (chosen & mask) | (other & ~mask);
}

inline void add_where_equal(unsigned pair, int number, float& low_sum, float low_share,
                            float& high_sum, float high_share) {
  if (static_cast<int>(pair & 0xffffU) == number) low_sum += low_share;
  if (static_cast<int>(pair >> 16) == number) high_sum += high_share;
}

inline float fused_unless_zero(float weight, float value, float sum) {
  return weight != 0 ? __builtin_fmaf(weight, value, sum) : sum;
}

inline unsigned shuffle_across(unsigned word, int distance) {
  unsigned all[32];
  emulator::exchange_in_warp(&word, 1, all);
  return all[threadIdx.x % 32 ^ distance];
}

inline float max_or_nan(float a, float b) {
  if (a != a || b != b) return __builtin_bit_cast(float, 0x7fffffff);
  return a > b || (a == b && __builtin_signbit(b)) ? a : b;
}

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

template <bool kBrain>
float element_of(unsigned pair, int at) {
  const unsigned short bits = pair >> (16 * at);
  return kBrain ? __builtin_bit_cast(float, unsigned{bits} << 16) : half_to_float(bits);
}

template <bool kBrain>
unsigned round_pair(float low, float high) {
  const auto one = [](float x) -> unsigned {
    if (!kBrain) return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
    const auto bits = __builtin_bit_cast(unsigned, x);
    return x != x ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
  };
  return one(low) | one(high) << 16;
}

template <bool kBrain>
unsigned pair_max_or_nan(unsigned a, unsigned b) {
  return round_pair<kBrain>(max_or_nan(element_of<kBrain>(a, 0), element_of<kBrain>(b, 0)),
                            max_or_nan(element_of<kBrain>(a, 1), element_of<kBrain>(b, 1)));
}

template <bool kBrain>
unsigned pair_fused(unsigned a, unsigned b, unsigned sum) {
  const auto one = [&](int at) {
    return element_of<kBrain>(a, at) * element_of<kBrain>(b, at) + element_of<kBrain>(sum, at);
  };
  return round_pair<kBrain>(one(0), one(1));
}

template <bool kHalves>
unsigned least_integer(unsigned a, unsigned b) {
  if (!kHalves) return static_cast<int>(a) < static_cast<int>(b) ? a : b;
  const auto least = [](short x, short y) { return static_cast<unsigned short>(x < y ? x : y); };
  return least(a, b) | static_cast<unsigned>(least(a >> 16, b >> 16)) << 16;
}

template <bool kBrain, class Test>
unsigned pair_mask(unsigned a, unsigned b, Test test) {
  return (test(element_of<kBrain>(a, 0), element_of<kBrain>(b, 0)) ? 0xffffU : 0) |
         (test(element_of<kBrain>(a, 1), element_of<kBrain>(b, 1)) ? 0xffff0000U : 0);
}

template <bool kBrain>
unsigned pair_greater(unsigned a, unsigned b) {
  return pair_mask<kBrain>(a, b, [](float x, float y) { return x > y; });
}

template <bool kBrain>
unsigned pair_at_least(unsigned a, unsigned b) {
  return pair_mask<kBrain>(a, b, [](float x, float y) { return x >= y; });
}

template <bool kBrain>
unsigned pair_unordered(unsigned a, unsigned b) {
  return pair_mask<kBrain>(a, b, [](float x, float y) { return x != x || y != y; });
}

template <bool kBrain>
void multiply_tiles(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  const unsigned mine[6] = {a[0], a[1], a[2], a[3], b[0], b[1]};
  unsigned all[32][6];
  emulator::exchange_in_warp(mine, 6, all[0]);
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const unsigned column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      sums[i] += element_of<kBrain>(all[lane / 4 * 4 + k % 8 / 2][k / 8 * 2 + i / 2], k % 2) *
                 element_of<kBrain>(all[column * 4 + k % 8 / 2][4 + k / 8], k % 2);
    }
  }
}

template <bool kSigned>
void multiply_byte_tiles(int (&sums)[4], const unsigned (&a)[2], unsigned b) {
  const unsigned mine[3] = {a[0], a[1], b};
  unsigned all[32][3];
  emulator::exchange_in_warp(mine, 3, all[0]);
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 16; ++k) {
      const unsigned char weight = all[lane / 4 * 4 + k / 4][i / 2] >> k % 4 * 8;
      const unsigned char pixel = all[(lane % 4 * 2 + i % 2) * 4 + k / 4][2] >> k % 4 * 8;
      sums[i] += (kSigned ? static_cast<signed char>(weight) : weight) * pixel;
    }
  }
}

template <int kBytes = 16>
void start_copy(void* to, const void* from) {
  const auto addresses =
      reinterpret_cast<unsigned long>(to) | reinterpret_cast<unsigned long>(from);
  if (addresses % kBytes != 0) __builtin_trap();
  memcpy(to, from, kBytes);
}

inline void start_last_copy(void* to, const void* from, bool wanted) {
  alignas(16) static constexpr char kZeros[16] = {};
  start_copy(to, wanted ? from : kZeros);
}

inline void end_copy_group() {}
template <int kLatest>
void wait_for_copy_groups() {}
inline void wait_for_copies() {}

inline void load_once(const void* address, unsigned (&words)[4]) {
  if (reinterpret_cast<unsigned long>(address) % 16 != 0) __builtin_trap();
  memcpy(words, address, sizeof words);
}

}  // namespace transom::cuda

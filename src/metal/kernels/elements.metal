// Conversions of elements, the keys that order them for max pooling, and long sums.
//
// Elements are held as their bits, so that copying and comparing them cannot flush a subnormal.

constant constexpr bool kIsFloat = kInfinity != 0;
constant constexpr bool kIsHalf = kInfinity == 0x7c000000;
/// An element's bits are moved to the top of a `Word`, as kInfinity's are.
constant constexpr int kSpareBits = 8 * int(sizeof(Word) - sizeof(Bits));
constant constexpr Word kSign = Word(1) << (8 * sizeof(Word) - 1);

inline float widen(Bits bits) {
  if (kIsHalf) return float(as_type<half>(ushort(bits)));
  return as_type<float>(uint(bits) << kSpareBits);
}

/// Rounds to nearest, ties to even.
inline Bits narrow(float value) {
  if (kIsHalf) return Bits(as_type<ushort>(half(value)));
  const uint bits = as_type<uint>(value);
  if (sizeof(Bits) == 4) return Bits(bits);
  const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
  return Bits(is_nan ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16);
}

// Keys are signed integers in the order of their elements. Both zeros have one key. This bias makes
// minus infinity the least, and wraps the negative NaNs round to join the others at the top.
constant constexpr Word kBias = kIsFloat ? kSign - kInfinity : kIsSigned ? Word(0) : kSign;
constant constexpr Key kLeastKey = Key(kSign);

/// Turns a float's sign and magnitude into two's complement, or back.
inline Word complemented(Word word) { return kIsFloat && Key(word) < 0 ? kSign - word : word; }

inline Key key_of(Bits bits) { return Key(complemented(Word(bits) << kSpareBits) - kBias); }
inline Bits bits_of(Key key) { return Bits(complemented(Word(key) + kBias) >> kSpareBits); }
inline bool is_nan_key(Key key) { return kIsFloat && key > Key(kInfinity - kBias); }

/// As in PyTorch, the first of equal values wins, and the last NaN.
inline bool displaces(Key later, Key earlier) { return later > earlier || is_nan_key(later); }

/// An axis's share of the index that names `input` in the window that starts at `origin`. It is
/// negative if a dilated window steps over that input.
inline int label_of(constant AxisNumbers& axis, int input, int origin) {
  if (kFlatIndices) return input * axis.radix;
  const int distance = input - origin;
  if (axis.dilation == 1) return distance * axis.radix;
  return distance % axis.dilation == 0 ? distance / axis.dilation * axis.radix : -1;
}

/// Kahan's sum, which stays accurate at any length.
struct LongSum {
  float sum;
  float excess;
};

inline LongSum added(LongSum total, float term) {
  const float corrected = term - total.excess;
  const float sum = total.sum + corrected;
  return {sum, isfinite(sum) ? (sum - total.sum) - corrected : 0.0f};
}

/// Rounds a sum of fixed-point weights times bytes.
inline int pixel_of(int sum, int shift) {
  return clamp((sum + ((1 << shift) >> 1)) >> shift, 0, 255);
}

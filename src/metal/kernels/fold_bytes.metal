// pass.metal's accumulator for uint8. A filter rounds to a byte after each axis. An average keeps
// exact sums, and rounds once, half to even.

using Fold = long;

inline Fold empty_fold() { return 0; }

inline Fold with_tap(Fold fold, Source value, device const int* words, int tap) {
  return fold + (kDividesSums ? long(value) : long(int(value) * words[tap]));
}

inline Fold joined(Fold fold, Fold other) { return fold + other; }

inline Result finished(Fold fold, device const Source*, device const First*, device Second*,
                       device const int* table, constant Numbers& numbers, Site site) {
  if (!kDividesSums) return Result(pixel_of(int(fold), numbers.axes[kAxis].shift));
  if (!kIsLast) return Result(fold);
  long count = 1;
#pragma unroll
  for (int a = 0; a < 3; ++a) count *= window_of(table, numbers.axes[a], site.at[a]).count;
  const long mean = fold / count;
  const long excess = 2 * (fold - mean * count) - count;
  return Result(mean + (excess > 0 || (excess == 0 && mean % 2 == 1) ? 1 : 0));
}

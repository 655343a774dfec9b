// Weighted sums of up to kTaps along each axis: resizing, averages and their gradients. A thread
// owns a strip down one column, whose taps and weights it keeps. `Sum` is int for uint8.

/// An average's weights are its divisors.
inline float added(float sum, float value, int weight) {
  const float number = as_type<float>(weight);
  return kDivides ? sum + value / number : fma(value, number, sum);
}
inline int added(int sum, int value, int weight) { return sum + value * weight; }

inline float rounded(float sum, int) { return sum; }
inline int rounded(int sum, int shift) { return pixel_of(sum, shift); }

/// A tap past the window's end loads the last again, and adds nothing.
inline int loaded_tap(Window window, int tap) { return max(min(tap, window.count - 1), 0); }

TRANSOM_KERNEL {
  const uint number = group * kThreads + member;
  if (number >= numbers.sites) return;
  Site site = site_of(numbers, number);
  const int top = site.at[kHeight] * kRows;
  constant AxisNumbers& height = numbers.axes[kHeight];
  const Window across = window_of(table, numbers.axes[kWidth], site.at[kWidth]);
  int columns[kTaps];
  int weights[kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    columns[tap] = plane_offset(numbers.source, site) +
                   (across.start + loaded_tap(across, tap)) * numbers.source.axis[kWidth];
    weights[tap] = table[across.words + loaded_tap(across, tap)];
  }

  Sum sums[kRows] = {};
  Window deep = {0, 1, 0};
  if (kHasDepth) deep = window_of(table, numbers.axes[kDepth], site.at[kDepth]);
  for (int slice = 0; slice < deep.count; ++slice) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Window down = window_of(table, height, min(top + row, height.out - 1));
      Sum sheet = 0;
#pragma unroll
      for (int line = 0; line < kTaps; ++line) {
        const int start = (deep.start + slice) * numbers.source.axis[kDepth] +
                          (down.start + loaded_tap(down, line)) * numbers.source.axis[kHeight];
        Sum sum = 0;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          const Bits bits = source[start + columns[tap]];
          const Sum more = added(sum, kIsFloat ? Sum(widen(bits)) : Sum(bits), weights[tap]);
          sum = tap < across.count ? more : sum;
        }
        const Sum more = added(sheet, rounded(sum, numbers.axes[kWidth].shift),
                               table[down.words + loaded_tap(down, line)]);
        sheet = line < down.count ? more : sheet;
      }
      sheet = rounded(sheet, height.shift);
      sums[row] = kHasDepth ? added(sums[row], sheet, table[deep.words + slice]) : sheet;
    }
  }

  site.at[kHeight] = top;
  device Result* results = result + offset_of(numbers.result, site);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (top + row >= height.out) break;
    const Sum sum = kHasDepth ? rounded(sums[row], numbers.axes[kDepth].shift) : sums[row];
    results[row * numbers.result.axis[kHeight]] = kIsFloat ? narrow(float(sum)) : Bits(sum);
  }
}

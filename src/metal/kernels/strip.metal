// Pooling with small windows. A thread owns a strip of outputs down one column. It folds each input
// row across once, and those folds down. `second` gets a maximum's indices.

/// The strip's outputs lie kPitch apart, so that even dilated windows share their rows, and the
/// next output's window starts kHop of those rows further on.
constant constexpr int kLines = (kRows - 1) * kHop + kRowTaps;

struct Fold {
  float sum;
  Key key;
  int label;  // The winner's index, so far as it is known.
};

inline Fold fold_of(Bits bits, int label) { return {widen(bits), key_of(bits), label}; }

inline Fold joined(Fold earlier, Fold later) {
  return {earlier.sum + later.sum, max(earlier.key, later.key),
          later.key > earlier.key ? later.label : earlier.label};
}

inline Bits padding() { return kSelects ? bits_of(kLeastKey) : Bits(0); }

inline int position_of(constant AxisNumbers& axis, int output, int tap) {
  return output * axis.stride - axis.pad_before + tap * axis.dilation;
}

inline bool is_inside(constant AxisNumbers& axis, int position) {
  return uint(position) < uint(axis.in);
}

/// The input at a tap of an output's window. It may lie in the padding.
inline Site input_of(constant Numbers& numbers, Site site, int tap) {
  site.at[kWidth] = position_of(numbers.axes[kWidth], site.at[kWidth], tap % kColumnTaps);
  site.at[kHeight] =
      position_of(numbers.axes[kHeight], site.at[kHeight], tap / kColumnTaps % kRowTaps);
  if (kHasDepth) {
    site.at[kDepth] =
        position_of(numbers.axes[kDepth], site.at[kDepth], tap / (kColumnTaps * kRowTaps));
  }
  return site;
}

inline Second index_of(constant Numbers& numbers, Site site, int tap) {
  if (!kFlatIndices) return Second(tap);
  const Site input = input_of(numbers, site, tap);
  return Second(input.at[kDepth] * numbers.axes[kDepth].radix +
                input.at[kHeight] * numbers.axes[kHeight].radix + input.at[kWidth]);
}

inline float divisor_of(constant Numbers& numbers, Site site) {
  if (numbers.divisor_override != 0.0f) return numbers.divisor_override;
  int count = 1;
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    constant AxisNumbers& axis = numbers.axes[a];
    const int origin = position_of(axis, site.at[a], 0);
    count *=
        min(origin + axis.taps, axis.in + axis.counted_after) - max(origin, -axis.counted_before);
  }
  return float(count);
}

/// Keys do not tell which zero won, which NaN came last, or padding from the least value.
inline bool is_in_doubt(Key key) {
  return (kIsFloat && key == key_of(0)) || (kHasIndices && (is_nan_key(key) || key == kLeastKey));
}

/// Looks through the window for the winner whose value the result holds.
inline void settle(device const Source* source, device Result* result, device Second* second,
                   constant Numbers& numbers, Site site) {
  const Key best = key_of(result[offset_of(numbers.result, site)]);
  Second index = Second(-1);
  for (int tap = 0; tap < numbers.axes[kDepth].taps * kRowTaps * kColumnTaps; ++tap) {
    const Site input = input_of(numbers, site, tap);
    if (!is_inside(numbers.axes[kDepth], input.at[kDepth]) ||
        !is_inside(numbers.axes[kHeight], input.at[kHeight]) ||
        !is_inside(numbers.axes[kWidth], input.at[kWidth])) {
      continue;
    }
    const Bits bits = source[offset_of(numbers.source, input)];
    if (key_of(bits) != best && !is_nan_key(key_of(bits))) continue;
    result[offset_of(numbers.result, site)] = bits;
    index = index_of(numbers, site, tap);
    if (!is_nan_key(best)) break;
  }
  if (kHasIndices) second[offset_of(numbers.second, site)] = index;
}

TRANSOM_KERNEL {
  const uint number = group * kThreads + member;
  if (number >= numbers.sites) return;
  Site site = site_of(numbers, number);
  const int top = site.at[kHeight] / kPitch * (kPitch * kRows) + site.at[kHeight] % kPitch;
  constant AxisNumbers& depth = numbers.axes[kDepth];
  constant AxisNumbers& height = numbers.axes[kHeight];
  constant AxisNumbers& width = numbers.axes[kWidth];
  const int left = position_of(width, site.at[kWidth], 0);
  const int column_stride = kDenseRows ? 1 : numbers.source.axis[kWidth];
  const int corner = plane_offset(numbers.source, site) + left * column_stride;

  Fold folds[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) folds[row] = fold_of(padding(), 0);
  for (int slice = 0; slice < (kHasDepth ? depth.taps : 1); ++slice) {
    const int z = kHasDepth ? position_of(depth, site.at[kDepth], slice) : 0;
    if (kHasDepth && !is_inside(depth, z)) continue;
    Fold lines[kLines];
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      // A row in the padding is read from another, so that no load waits for a branch.
      const int y = position_of(height, top, line);
      const bool exists = is_inside(height, y);
      const int start = corner + z * numbers.source.axis[kDepth] +
                        (exists ? y : 0) * numbers.source.axis[kHeight];
#pragma unroll
      for (int tap = 0; tap < kColumnTaps; ++tap) {
        const int x = tap * kColumnDilation;
        const Bits bits =
            is_inside(width, left + x) ? source[start + x * column_stride] : padding();
        const int label = kFlatIndices ? x : tap;
        lines[line] = tap == 0 ? fold_of(bits, label) : joined(lines[line], fold_of(bits, label));
      }
      lines[line].label += kFlatIndices ? z * depth.radix + y * height.radix + left
                                        : (slice * kRowTaps + line) * kColumnTaps;
      if (!exists) lines[line] = fold_of(padding(), lines[line].label);
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      Fold fold = lines[row * kHop];
#pragma unroll
      for (int tap = 1; tap < kRowTaps; ++tap) fold = joined(fold, lines[row * kHop + tap]);
      if (!kFlatIndices) fold.label -= row * kHop * kColumnTaps;
      if (kHasDepth) fold = joined(folds[row], fold);
      folds[row] = fold;
    }
  }

  site.at[kHeight] = top;
  device Result* results = result + offset_of(numbers.result, site);
  device Second* indices = second + offset_of(numbers.second, site);
  uint doubts = 0;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    site.at[kHeight] = top + row * kPitch;
    if (site.at[kHeight] >= height.out) break;
    results[row * kPitch * numbers.result.axis[kHeight]] =
        kSelects ? bits_of(folds[row].key) : narrow(folds[row].sum / divisor_of(numbers, site));
    if (kHasIndices)
      indices[row * kPitch * numbers.second.axis[kHeight]] = Second(folds[row].label);
    if (kSelects && is_in_doubt(folds[row].key)) doubts |= 1u << row;
  }
  for (site.at[kHeight] = top; doubts != 0; doubts >>= 1, site.at[kHeight] += kPitch) {
    if ((doubts & 1u) != 0) settle(source, result, second, numbers, site);
  }
}

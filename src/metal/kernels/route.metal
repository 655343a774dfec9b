// The derivatives of max pooling, whose indices are `first`. In the gradient, an input adds up the
// readers whose index names it. With kGathers, an output takes the input that its own index names.

/// This axis's share of the index that joins a result to a tap of its window.
inline int label_at(device const int* table, constant AxisNumbers& axis, Window window, int at,
                    int tap) {
  return kGathers ? label_of(axis, window.start + tap * axis.dilation, table[window.words])
                  : label_of(axis, at, table[window.words + tap]);
}

inline int position_of(constant AxisNumbers& axis, Window window, int tap) {
  return window.start + (kGathers ? tap * axis.dilation : tap);
}

TRANSOM_KERNEL {
  const uint number = group * kThreads + member;
  if (number >= numbers.sites) return;
  const Site site = site_of(numbers, number);
  constant AxisNumbers& depth = numbers.axes[kDepth];
  constant AxisNumbers& height = numbers.axes[kHeight];
  constant AxisNumbers& width = numbers.axes[kWidth];
  const Window deep = window_of(table, depth, site.at[kDepth]);
  const Window down = window_of(table, height, site.at[kHeight]);
  const Window across = window_of(table, width, site.at[kWidth]);

  LongSum total = {0.0f, 0.0f};
  Site other = site;
  for (int z = 0; z < deep.count; ++z) {
    const int slice = label_at(table, depth, deep, site.at[kDepth], z);
    other.at[kDepth] = position_of(depth, deep, z);
    for (int y = 0; y < down.count && slice >= 0; ++y) {
      const int row = label_at(table, height, down, site.at[kHeight], y);
      other.at[kHeight] = position_of(height, down, y);
      for (int x = 0; x < across.count && row >= 0; ++x) {
        const int column = label_at(table, width, across, site.at[kWidth], x);
        other.at[kWidth] = position_of(width, across, x);
        const First index =
            first[kGathers ? offset_of(numbers.first, site) : offset_of(numbers.first, other)];
        if (column >= 0 && index == First(slice + row + column)) {
          total = added(total, widen(source[offset_of(numbers.source, other)]));
        }
      }
    }
  }
  result[offset_of(numbers.result, site)] = narrow(total.sum);
}

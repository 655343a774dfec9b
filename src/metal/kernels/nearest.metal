// Resizing that copies one input to each output. A thread owns a strip down one column.

TRANSOM_KERNEL {
  const uint number = group * kThreads + member;
  if (number >= numbers.sites) return;
  Site site = site_of(numbers, number);
  const int top = site.at[kHeight] * kRows;
  constant AxisNumbers& height = numbers.axes[kHeight];
  Site input = site;
  input.at[kDepth] = window_of(table, numbers.axes[kDepth], site.at[kDepth]).start;
  input.at[kWidth] = window_of(table, numbers.axes[kWidth], site.at[kWidth]).start;

  Bits picks[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    input.at[kHeight] = window_of(table, height, min(top + row, height.out - 1)).start;
    picks[row] = source[offset_of(numbers.source, input)];
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    site.at[kHeight] = top + row;
    if (top + row < height.out) result[offset_of(numbers.result, site)] = picks[row];
  }
}

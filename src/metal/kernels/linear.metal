// linear, whose weight is `first` and whose bias is `second`. A team of threads shares one output
// feature of up to kRows rows, and reads its weights once. In each view, a channel is a feature and
// the height counts rows; the weight's height counts output features.

TRANSOM_KERNEL {
  threadgroup float parts[kRows][kThreads];
  const Seat seat = seat_of(numbers, group, member);
  // Spare threads repeat the last site, since every thread must reach the barrier.
  Site site = site_of(numbers, min(seat.site, numbers.sites - 1));
  const int top = site.at[kHeight] * kRows;

  float sums[kRows] = {};
  for (int k = seat.rank; k < numbers.in_features; k += seat.team) {
    const float weight =
        widen(first[site.channel * numbers.first.axis[kHeight] + k * numbers.first.channel]);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int start = min(top + row, numbers.rows - 1) * numbers.source.axis[kHeight];
      sums[row] = fma(weight, widen(source[start + k * numbers.source.channel]), sums[row]);
    }
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) parts[row][member] = sums[row];
  threadgroup_barrier(mem_flags::mem_threadgroup);

  // The team has a member for each row.
  site.at[kHeight] = top + seat.rank;
  if (seat.site >= numbers.sites || seat.rank >= kRows || site.at[kHeight] >= numbers.rows) return;
  float sum = 0.0f;
  for (int rank = 0; rank < seat.team; ++rank) {
    sum += parts[seat.rank][int(member) + (rank - seat.rank) * seat.spacing];
  }
  if (numbers.has_bias != 0) sum += widen(second[offset_of(numbers.second, site)]);
  result[offset_of(numbers.result, site)] = narrow(sum);
}

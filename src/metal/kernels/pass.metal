// Folds windows of any length along kAxis. A team of threads shares each window. One of the files
// fold_*.metal comes before this one, and says what a `Fold` is.

TRANSOM_KERNEL {
  threadgroup Fold folds[kThreads];
  const Seat seat = seat_of(numbers, group, member);
  // Spare threads repeat the last site, since every thread must reach the barrier.
  const Site site = site_of(numbers, min(seat.site, numbers.sites - 1));
  constant AxisNumbers& axis = numbers.axes[kAxis];
  const Window window = window_of(table, axis, site.at[kAxis]);

  Site input = site;
  input.at[kAxis] = window.start;
  device const Source* taps = source + offset_of(numbers.source, input);
  const int step = axis.dilation * numbers.source.axis[kAxis];
  Fold fold = empty_fold();
  for (int tap = seat.rank; tap < window.count; tap += seat.team) {
    fold = with_tap(fold, taps[tap * step], table + window.words, tap);
  }
  if (seat.team > 1) {
    folds[member] = fold;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (int rank = 1; rank < seat.team && seat.rank == 0; ++rank) {
      fold = joined(fold, folds[int(member) + rank * seat.spacing]);
    }
  }
  if (seat.rank == 0 && seat.site < numbers.sites) {
    result[offset_of(numbers.result, site)] =
        finished(fold, source, first, second, table, numbers, site);
  }
}

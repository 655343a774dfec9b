// pass.metal's accumulator for max pooling. `second` gets the index so far, and `first` has the
// last pass's. The width goes first, so that ties fall in row-major order.

struct Fold {
  Key key;
  int tap;  // Negative for none.
};

inline Fold empty_fold() { return {kLeastKey, -1}; }

/// Whether the other fold's tap wins.
inline bool yields(Fold fold, Fold other) {
  if (fold.tap < 0 || other.tap < 0) return fold.tap < 0;
  return other.tap > fold.tap ? displaces(other.key, fold.key) : !displaces(fold.key, other.key);
}

inline Fold joined(Fold fold, Fold other) {
  if (yields(fold, other)) fold = other;
  return fold;
}

inline Fold with_tap(Fold fold, Source bits, device const int*, int tap) {
  return joined(fold, {key_of(bits), tap});
}

inline Result finished(Fold fold, device const Source* source, device const First* first,
                       device Second* second, device const int* table, constant Numbers& numbers,
                       Site site) {
  if (fold.tap < 0) {
    if (kHasIndices) second[offset_of(numbers.second, site)] = Second(-1);
    return bits_of(kLeastKey);
  }
  constant AxisNumbers& axis = numbers.axes[kAxis];
  const Window window = window_of(table, axis, site.at[kAxis]);
  Site winner = site;
  winner.at[kAxis] = window.start + fold.tap * axis.dilation;
  if (kHasIndices) {
    const int earlier = kIsFirst ? 0 : int(first[offset_of(numbers.first, winner)]);
    const int label = label_of(axis, winner.at[kAxis], table[window.words]);
    second[offset_of(numbers.second, site)] = Second(earlier < 0 ? -1 : earlier + label);
  }
  return source[offset_of(numbers.source, winner)];
}

// pass.metal's accumulator for floats. Between passes, a sum is the bits of a float.

using Fold = LongSum;

inline Fold empty_fold() { return {0.0f, 0.0f}; }

inline Fold with_tap(Fold fold, Source bits, device const int* words, int tap) {
  const float value = kIsFirst ? widen(Bits(bits)) : as_type<float>(uint(bits));
  if (kDividesSums) return added(fold, value);
  const float weight = as_type<float>(words[tap]);
  return added(fold, kDividesTaps ? value / weight : value * weight);
}

inline Fold joined(Fold fold, Fold other) { return added(fold, other.sum); }

inline Result finished(Fold fold, device const Source*, device const First*, device Second*,
                       device const int* table, constant Numbers& numbers, Site site) {
  const Window window = window_of(table, numbers.axes[kAxis], site.at[kAxis]);
  const float sum = kDividesSums ? fold.sum / as_type<float>(table[window.words]) : fold.sum;
  return kIsLast ? Result(narrow(sum)) : Result(as_type<uint>(sum));
}

// What the kernels of linear share. They take up to 16 rows a block, and are bound by reading
// the weights once. The order of each sum follows from constants that the planner derives from the
// weights alone. So a row's result has the same bits in any batch, at any alignment
// and for any tile.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace transom::cuda {

/// A block's rows of the input or of the weights. `kPacks` says that they move 16 bytes at a time.
template <class Config, bool kPacks>
class Rows {
  using T = typename Config::Element;

 public:
  static constexpr int kPack = 16 / sizeof(T);
  static constexpr bool kStreams = kPacks && kLoadsAligned;
  using Run = Pack<T, kPack>;

  TRANSOM_INLINE Rows(const void* buffer, const Matrix& matrix, Long first, Long end)
      : matrix_(matrix),
        first_(static_cast<const T*>(buffer) + first * matrix.row),
        count_(lesser<Long>(end - first, 64)) {}

  TRANSOM_INLINE bool has(int row) const { return row < count_; }

  TRANSOM_INLINE const T* at(int row, Long k) const {
    return first_ + row * matrix_.row + k * (Config::kDenseRows ? 1 : matrix_.column);
  }

  /// The last row stands in for those past it, whose results nobody stores.
  TRANSOM_INLINE const T* at_or_before(int row, Long k) const {
    return at(lesser(row, count_ - 1), k);
  }

  /// Elements `kApart` apart. Zero where the row does not exist, and past the `left` that do.
  template <bool kOnce = false, int kApart = 1>
  TRANSOM_INLINE Run run(int row, Long k, int left) const {
    Run run{};
    if constexpr (!kPacks) {
      TRANSOM_UNROLL for (int i = 0; i < kPack; ++i)
          run.set(i, has(row) && i * kApart < left ? *at(row, k + i * kApart) : T{});
    } else if constexpr (kOnce && kStreams && sizeof(T) < 8) {
      if (has(row) && left > 0) load_once(at(row, k), run.words);
    } else {
      run = load_if<kPack>(has(row) && left > 0, at(row, k));
    }
    return run;
  }

 private:
  const Matrix& matrix_;
  const T* first_;
  int count_;
};

/// kFeatures is the output features that a block makes.
template <class Config>
class LinearBlock {
  using T = typename Config::Element;

 public:
  TRANSOM_INLINE LinearBlock(const Pointers& pointers, const LinearArguments& arguments)
      : pointers_(pointers),
        arguments_(arguments),
        first_feature_(Long{arguments.row_groups.divide(blockIdx.x)} * Config::kFeatures),
        first_row_((blockIdx.x - first_feature_ / Config::kFeatures * arguments.row_groups.value) *
                   16),
        inputs(pointers.source, arguments.source, first_row_, arguments.rows),
        weights(pointers.weight, arguments.weight, first_feature_, arguments.out_features) {}

  /// The elements of a row from k on, or at least `most`.
  TRANSOM_INLINE int left(Long k, int most) const {
    return lesser<Long>(arguments_.in_features - k, most);
  }

  /// Asks the L2 for the start of the block's weight rows, which can then arrive while the layer
  /// before is finishing.
  TRANSOM_INLINE void prefetch_weights() const {
    const int row = threadIdx.x;
    if constexpr (Config::kDenseRows && Config::kPrefetchedBytes > 0) {
      if (row >= Config::kFeatures || !weights.has(row)) return;
      const char* const start = reinterpret_cast<const char*>(weights.at(row, 0));
      const int skipped = weights.kStreams ? 0 : -bit_cast<Long>(start) & 15;
      const int bytes = left(0, Config::kPrefetchedBytes / sizeof(T)) * sizeof(T);
      if (bytes - skipped >= 16) prefetch(start + skipped, (bytes - skipped) & -16);
    }
  }

  /// Adds up `part(which, row, feature)` for each of the block's results, and stores them.
  template <class Part>
  TRANSOM_INLINE void write(Part part) const {
    _Pragma("unroll 1") for (int at = threadIdx.x; at < Config::kRows * Config::kFeatures;
                             at += Config::kThreads) {
      const int row = at / Config::kFeatures;
      const int feature = at % Config::kFeatures;
      if (!inputs.has(row) || !weights.has(feature)) continue;
      const auto offset = [&](const Matrix& matrix) {
        return (first_row_ + row) * matrix.row + (first_feature_ + feature) * matrix.column;
      };
      Real<T> sum = 0;
      TRANSOM_UNROLL for (int which = 0; which < Config::kSplit; ++which) sum +=
          part(which, row, feature);
      if (arguments_.has_bias)
        sum += widen(static_cast<const T*>(pointers_.bias)[offset(arguments_.bias)]);
      static_cast<T*>(pointers_.result)[offset(arguments_.result)] = narrow<T>(sum);
    }
  }

 private:
  const Pointers& pointers_;
  const LinearArguments& arguments_;
  const Long first_feature_;
  const Long first_row_;

 public:
  const Rows<Config, Config::kInputsPack> inputs;
  const Rows<Config, Config::kWeightsPack> weights;
};

}  // namespace transom::cuda

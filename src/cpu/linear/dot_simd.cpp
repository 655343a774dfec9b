// The routines of `linear`. They widen its input, and multiply it with a panel of weight rows.
#include "cpu/linear/dot_simd.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear/dot_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// Input rows that share each weight vector.
constexpr int kBlockRows = 4;
// So much of each weight row stays in the first-level cache while all the blocks of input pass.
constexpr int64_t kChunkBytes = 2048;
// Few rows of input take the weights in one go, and fetch this far ahead.
constexpr int64_t kFirstLevelAheadBytes = 512;
constexpr int64_t kSecondLevelAheadBytes = 2048;
constexpr bool kHas32Registers = HWY_ARCH_ARM_A64 || HWY_MAX_BYTES == 64;

/// Whether weights from memory are fetched into the second-level cache, which can wait for more
/// lines at once than the first. Skylake and Ice Lake are faster with every line in the first.
bool streams_into_second_level() {
#if HWY_ARCH_X86
  return !__builtin_cpu_is("intel");
#else
  return true;
#endif
}

/// One of the two vectors of a step. Those of bfloat16 take its elements in turn, with no shuffle.
template <class T>
HWY_INLINE Vector<T> load_half(const T* step, int half) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return load_alternate(step, half);
  } else {
    return load(step + half * kLanes<T>);
  }
}

template <class T>
constexpr int64_t kStep = 2 * kLanes<T>;

/// Adds a vector's 128-bit blocks.
template <class D>
HWY_INLINE auto sum_of_blocks(D /*tag*/, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return sums;
  } else {
    const hn::Half<D> half;
    return sum_of_blocks(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  }
}

/// Sums the lanes of each of four vectors, all in the same order.
HWY_INLINE void sum_four(const Vector<float>* vectors, float* sums) {
  const Tag<float> d;
  const auto fold = [&](Vector<float> a, Vector<float> b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
  };
  const auto blocks = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  hn::StoreU(sum_of_blocks(d, blocks), hn::FixedTag<float, 4>(), sums);
}

HWY_INLINE void sum_four(const Vector<double>* vectors, double* sums) {
  for (int n = 0; n < 4; ++n) sums[n] = hn::GetLane(hn::SumOfLanes(Tag<double>(), vectors[n]));
}

/// AVX-512 could multiply bfloat16 in pairs, but that instruction takes subnormal numbers for zero.
template <class T>
class Panel {
 public:
  explicit Panel(const Dots& job)  // NOLINT(*-member-init): only the rows in use are set.
      : job_(job), whole_(job.length - job.length % kStep<T>) {
    for (int n = 0; n < kPanelRows; ++n) {
      // Spare rows repeat the last.
      rows_[n] =
          static_cast<const T*>(job.weights) + std::min(n, job.weight_rows - 1) * job.weight_pitch;
    }
    for (int m = 0; m < job.rows; ++m) partials_[m].fill(hn::Zero(Tag<T>()));
  }

  void run() {
    const bool are_few = job_.rows <= (kHas32Registers ? kBlockRows : 2);
    const int64_t chunk = are_few ? whole_ : kChunkBytes / sizeof(T);
    const int64_t ahead_bytes = into_second_level_ ? kSecondLevelAheadBytes : kFirstLevelAheadBytes;
    for (int column = 0; column < job_.weight_rows; column += kGroupRows) {
      const int64_t next_rows = column + kGroupRows < job_.weight_rows
                                    ? kGroupRows * job_.weight_pitch
                                    : job_.next_panel - column * job_.weight_pitch;
      for (int64_t k = 0; k < whole_; k += chunk) {
        const int64_t count = std::min(chunk, whole_ - k);
        // The next chunk is fetched meanwhile, or else the start of the next rows.
        const int64_t ahead = are_few              ? ahead_bytes / sizeof(T)
                              : k + count < whole_ ? chunk
                                                   : next_rows - k;
        multiply({column, k, k, count, ahead});
      }
    }
    if (whole_ < job_.length) multiply_tail();
    auto* sums = static_cast<Builtin<T>*>(job_.sums);
    for (int m = 0; m < job_.rows; ++m) {
      for (int n = 0; n < job_.weight_rows; n += 4) {
        sum_four(&partials_[m][n], sums + m * kPanelRows + n);
      }
    }
  }

 private:
  /// Weight rows that are streamed side by side.
  static constexpr int kGroupRows = kHas32Registers ? kPanelRows / 2 : kPanelRows;

  /// Elements [k, k + count) of the weight rows from `column` on, which are at `weight_k` in them.
  struct Chunk {
    int column;
    int64_t k;
    int64_t weight_k;
    int64_t count;
    int64_t ahead;
  };

  void multiply_tail() {
    std::array<std::array<T, kStep<T>>, kPanelRows> tails{};
    for (int n = 0; n < job_.weight_rows; ++n) {
      std::memcpy(tails[n].data(), rows_[n] + whole_, (job_.length - whole_) * sizeof(T));
    }
    for (int n = 0; n < kPanelRows; ++n) rows_[n] = tails[n].data();
    for (int column = 0; column < job_.weight_rows; column += kGroupRows) {
      multiply({column, whole_, 0, kStep<T>, 0});
    }
  }

  void multiply(const Chunk& chunk) {
    if (job_.is_serial) return block<1, 1>(0, chunk);
    constexpr bool kRoomy = kHas32Registers;
    constexpr std::array kBlocks{&Panel::block<1, 6>, &Panel::block < 2, kRoomy ? 6 : 4 >,
                                 &Panel::block < 3,   kRoomy ? 6 : 3 >,  &Panel::block < kBlockRows,
                                 kRoomy ? 6 : 3 > };
    for (int m = 0; m < job_.rows; m += kBlockRows) {
      (this->*kBlocks[std::min(job_.rows - m, kBlockRows) - 1])(m, chunk);
    }
  }

  template <int kInputs, int kWeights>
  HWY_NOINLINE HWY_FLATTEN void block(int first, const Chunk& chunk) {
    const int64_t pitch = job_.packed_pitch;
    const auto* input = static_cast<const Builtin<T>*>(job_.packed) + first * pitch + chunk.k;
    // Each block fetches its share, so that the memory system works all the time.
    const int64_t blocks = (job_.rows + kBlockRows - 1) / kBlockRows;
    const int64_t pace = (kStep<T> * sizeof(T) + blocks - 1) / blocks;
    const int64_t count = chunk.count;
    const bool into_second_level = into_second_level_;
    const bool has_second_line = kStep<T> * sizeof(T) > 64 && job_.streams;
    const int last = std::min(chunk.column + kGroupRows, job_.weight_rows);
    for (int column = chunk.column; column < last; column += kWeights) {
      int64_t ahead = (chunk.ahead + first / kBlockRows * count / blocks) * sizeof(T);
      std::array<Vector<T>, kInputs * kWeights> sums;
      const auto partial = [&](int at) HWY_ATTR -> Vector<T>& {
        return partials_[first + at / kWeights][column + at % kWeights];
      };
      std::array<const T*, kWeights> rows;
      unrolled<kWeights>([&](int n) { rows[n] = rows_[column + n] + chunk.weight_k; });
      unrolled<kInputs * kWeights>([&](int at) HWY_ATTR { sums[at] = partial(at); });
      for (int64_t at = 0; at < count; at += kStep<T>, ahead += pace) {
        unrolled<kWeights>([&](int n) {
          const char* const next = reinterpret_cast<const char*>(rows[n]) + ahead;
          if (kWeights == 1 && has_second_line) __builtin_prefetch(next + pace / 2, 0, 2);
          if (into_second_level) return __builtin_prefetch(next, 0, 2);
          __builtin_prefetch(next);
          if (has_second_line) __builtin_prefetch(next + pace / 2);
        });
        unrolled<2>([&](int half) HWY_ATTR {
          std::array<Vector<T>, kWeights> weights;
          unrolled<kWeights>([&](int n) HWY_ATTR { weights[n] = load_half(rows[n] + at, half); });
          unrolled<kInputs>([&](int m) HWY_ATTR {
            const Vector<T> x = load(input + m * pitch + at + half * kLanes<T>);
            unrolled<kWeights>([&](int n) HWY_ATTR {
              sums[m * kWeights + n] = hn::MulAdd(x, weights[n], sums[m * kWeights + n]);
            });
          });
        });
      }
      unrolled<kInputs * kWeights>([&](int at) HWY_ATTR { partial(at) = sums[at]; });
    }
  }

  const Dots& job_;
  int64_t whole_;
  bool into_second_level_ = job_.streams && streams_into_second_level();
  std::array<const T*, kPanelRows> rows_;
  std::array<std::array<Vector<T>, kPanelRows>, kMostDotRows> partials_;
};

}  // namespace

void widen_for_dot(DType dtype, const void* input, float* widened, int64_t elements) {
  dispatch_floating(dtype, [&]<class T>(T) HWY_ATTR {
    if constexpr (kIsHalf<T>) {
      for (int64_t at = 0; at < elements; at += kStep<T>) {
        unrolled<2>([&](int half) HWY_ATTR {
          store(load_half(static_cast<const T*>(input) + at, half),
                widened + at + half * kLanes<T>);
        });
      }
    }
  });
}

void dot(const Dots& job) {
  dispatch_floating(job.dtype, [&]<class T>(T) HWY_ATTR { Panel<T>(job).run(); });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace transom::cpu::simd {

void widen_for_dot(DType dtype, const void* input, float* widened, std::int64_t elements) {
  TRANSOM_DISPATCH(widen_for_dot)(dtype, input, widened, elements);
}

void dot(const Dots& job) { TRANSOM_DISPATCH(dot)(job); }

}  // namespace transom::cpu::simd
#endif

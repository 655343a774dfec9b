// The routines that transpose, convert, divide and normalise runs of elements.
#include "cpu/simd/move.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "core/window.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/move.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "cpu/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

// Shuffles are cheap only inside a vector's 128-bit blocks. So each block is loaded from a row of
// its own, and the squares of kSide x kSide elements are transposed side by side.
template <class T>
constexpr int kSide = 16 / sizeof(T);
template <class T>
using Squares = std::array<Vector<T>, kSide<T>>;

template <class T>
HWY_INLINE void transpose_squares(Squares<T>& vectors) {
  unrolled<std::countr_zero(unsigned{kSide<T>})>([&](int /*round*/) HWY_ATTR {
    Squares<T> mixed;
    unrolled<kSide<T> / 2>([&](int at) HWY_ATTR {
      mixed[2 * at] = hn::InterleaveLower(Tag<T>(), vectors[at], vectors[at + kSide<T> / 2]);
      mixed[2 * at + 1] = hn::InterleaveUpper(Tag<T>(), vectors[at], vectors[at + kSide<T> / 2]);
    });
    unrolled<kSide<T>>([&](int at) HWY_ATTR { vectors[at] = mixed[at]; });
  });
}

/// Block b of the vector is at `column + rows[b * kSide]`.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_blocks(D d, const T* column, const int64_t* rows) {
  if constexpr (hn::MaxLanes(D()) == kSide<T>) {
    return hn::LoadU(d, column + *rows);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, column, rows + hn::MaxLanes(half)),
                       load_blocks(half, column, rows));
  }
}

template <class D, class T>
HWY_INLINE void store_blocks(D d, hn::Vec<D> vector, T* column, const int64_t* rows) {
  if constexpr (hn::MaxLanes(D()) == kSide<T>) {
    hn::StoreU(vector, d, column + *rows);
  } else {
    const hn::Half<D> half;
    store_blocks(half, hn::LowerHalf(half, vector), column, rows);
    store_blocks(half, hn::UpperHalf(half, vector), column, rows + hn::MaxLanes(half));
  }
}

template <class T, bool kToColumns>
HWY_NOINLINE HWY_FLATTEN void transpose_as(const Transposition& job) {
  T* const by_row = static_cast<T*>(job.by_row);
  T* const by_column = static_cast<T*>(job.by_column);
  const int64_t pitch = job.pitch;
  const int64_t columns = job.columns;
  const int64_t row_count = std::ssize(job.rows);
  if (row_count < kLanes<T> || columns < kSide<T>) {
    for (int64_t r = 0; r < row_count; ++r) {
      T* const row = by_row + job.rows[r];
      for (int64_t c = 0; c < columns; ++c) {
        T* const across = by_column + c * pitch + r;
        std::memcpy(kToColumns ? across : row + c, kToColumns ? row + c : across, sizeof(T));
      }
    }
    return;
  }
  Lookahead lookahead = job.lookahead;
  cover(row_count, kLanes<T>, [&](int64_t r) HWY_ATTR {
    std::array<int64_t, kLanes<T>> rows;
    unrolled<kLanes<T>>([&](int at) { rows[at] = job.rows[r + at]; });
    cover(columns, kSide<T>, [&](int64_t c) HWY_ATTR {
      T* const across = by_column + c * pitch + r;
      Squares<T> vectors;
      unrolled<kSide<T>>([&](int at) HWY_ATTR {
        vectors[at] =
            kToColumns ? load_blocks(Tag<T>(), by_row + c, &rows[at]) : load(across + at * pitch);
      });
      unrolled<(kSide<T> + 3) / 4>([&](int /*step*/) { lookahead.step(); });
      transpose_squares<T>(vectors);
      unrolled<kSide<T>>([&](int at) HWY_ATTR {
        kToColumns ? store(vectors[at], across + at * pitch)
                   : store_blocks(Tag<T>(), vectors[at], by_row + c, &rows[at]);
      });
    });
  });
  job.lookahead = lookahead;
}

/// The compiler makes shuffles of the loop if the steps are constants.
template <class T, class SourceStep, class ResultStep>
HWY_NOINLINE void copy_by_steps(const SteppedCopy job, SourceStep source_step,
                                ResultStep result_step) {
  using Element [[gnu::may_alias]] = T;
  for (int64_t row = 0; row < job.rows; ++row) {
    const Element* HWY_RESTRICT from =
        static_cast<const Element*>(job.source) + row * job.source_pitch;
    Element* HWY_RESTRICT to = static_cast<Element*>(job.result) + row * job.result_pitch;
    constexpr int64_t kBlock = 256 / sizeof(T);
    int64_t first = 0;
    // Left to itself, the processor fetches one such stream well below the speed of memory.
    for (; source_step > 1 && source_step <= 4 && first + kBlock <= job.run; first += kBlock) {
      const auto ahead = reinterpret_cast<std::uintptr_t>(from + first * source_step) + 4096;
      for (int64_t line = 0; line < 4 * source_step; ++line) Lookahead::fetch(ahead + 64 * line);
      for (int64_t at = 0; at < kBlock; ++at) {
        to[(first + at) * result_step] = from[(first + at) * source_step];
      }
    }
#pragma GCC unroll 4
    for (int64_t at = first; at < job.run; ++at) to[at * result_step] = from[at * source_step];
  }
}

template <class T, int... kSteps>
void copy_stepped_as(const SteppedCopy& job) {
  const auto copies_by = [&](auto step) HWY_ATTR {
    const bool fits = job.source_step == step && job.result_step == 1;
    if (fits) copy_by_steps<T>(job, step, std::integral_constant<int, 1>());
    return fits;
  };
  if (!(copies_by(std::integral_constant<int, kSteps>()) || ...)) {
    copy_by_steps<T>(job, job.source_step, job.result_step);
  }
}

template <class From, class To>
HWY_INLINE void convert_run(const From* HWY_RESTRICT from, To* HWY_RESTRICT to, int64_t run) {
  if constexpr (std::is_same_v<From, To>) {
    // The library can write whole cache lines without reading them first. Past the second-level
    // cache that is no quicker than the loop below, and at times slower.
    constexpr int64_t kLongRun = 16384 / sizeof(To);
    constexpr int64_t kLongestRun = (1 << 20) / sizeof(To);
    if (run >= kLongRun && run <= kLongestRun) {
      std::memcpy(to, from, run * sizeof(To));
      return;
    }
  }
  if constexpr (std::is_same_v<Builtin<From>, Builtin<To>>) {
    if (run >= kLanes<To>) {
      return cover(run, kLanes<To>, [&](int64_t at) HWY_ATTR { store(load(from + at), to + at); });
    }
  }
  for (int64_t at = 0; at < run; ++at) {
    if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, std::uint8_t>) {
      // A mean is rounded half to even, by the addition of a number whose last place is 1.
      constexpr From kWhole = 1 / std::numeric_limits<From>::epsilon();
      to[at] = static_cast<To>((from[at] + kWhole) - kWhole);
    } else {
      to[at] = element_of<To>(value_of(from[at]));
    }
  }
}

/// Runs of `kBytes` to twice that are two moves, which may overlap.
template <int kBytes>
HWY_NOINLINE void copy_short_runs(const Conversion job) {
  const int64_t element = size_of(job.result_dtype);
  const int64_t second = job.run * element - kBytes;
  for (int64_t row = 0; row < job.rows; ++row) {
    const auto* from = static_cast<const std::byte*>(job.source) + row * job.source_pitch * element;
    auto* to = static_cast<std::byte*>(job.result) + row * job.result_pitch * element;
    std::memcpy(to, from, kBytes);
    std::memcpy(to + second, from + second, kBytes);
  }
}

template <class From, class To>
HWY_NOINLINE void convert_as(const Conversion& job) {
  const Conversion copy = job;
  for (int64_t row = 0; row < copy.rows; ++row) {
    convert_run(static_cast<const From*>(copy.source) + row * copy.source_pitch,
                static_cast<To*>(copy.result) + row * copy.result_pitch, copy.run);
  }
}

template <class T>
void divide_as(T* HWY_RESTRICT values, const T* divisors, T factor, int64_t count) {
  for (int64_t at = 0; at < count; ++at) values[at] /= divisors[at] * factor;
}

template <class T>
void normalise_as(const Normalisation job) {
  using Lane = Builtin<T>;
  constexpr int64_t kPeriod = 3 * std::max<int64_t>(kLanes<T>, 4);  // Whole pixels and vectors.
  std::array<Lane, kPeriod> gains{};
  std::array<Lane, kPeriod> offsets{};
  for (std::size_t at = 0, c = 0; at < kPeriod; ++at, c = c + 1 == job.gains.size() ? 0 : c + 1) {
    gains[at] = static_cast<Lane>(job.gains[c]);
    offsets[at] = static_cast<Lane>(job.offsets[c]);
  }
  T* const result = static_cast<T*>(job.result);
  int64_t first = 0;
  // Before AVX2, Highway's multiply-add rounds twice.
  if constexpr (sizeof(Lane) == 4 && HWY_NATIVE_FMA) {
    for (; first + kPeriod <= job.count; first += kPeriod) {
      for (int64_t at = 0; at < kPeriod; at += kLanes<T>) {
        const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Tag<T>>(), job.pixels + first + at);
        const auto pixels = hn::ConvertTo(Tag<T>(), hn::PromoteTo(Tag<std::int32_t>(), bytes));
        store(hn::MulAdd(pixels, load(&gains[at]), load(&offsets[at])), result + first + at);
      }
    }
  }
  for (; first < job.count; first += kPeriod) {
    const int64_t count = std::min(kPeriod, job.count - first);
    std::array<Lane, kPeriod> values;  // NOLINT(*-member-init)
    for (int64_t at = 0; at < count; ++at) {
      values[at] = core::fused(static_cast<Lane>(job.pixels[first + at]), gains[at], offsets[at]);
    }
    convert_run(values.data(), result + first, count);
  }
}

}  // namespace

void normalise(const Normalisation& job) {
  dispatch_floating(job.dtype, [&]<class T>(T) HWY_ATTR { normalise_as<T>(job); });
}

void transpose(const Transposition& job) {
  dispatch_size(job.element_bytes, [&]<class T>(T) HWY_ATTR {
    job.direction == Transposition::Direction::ToColumns ? transpose_as<T, true>(job)
                                                         : transpose_as<T, false>(job);
  });
}

void copy_stepped(const SteppedCopy& job) {
  dispatch_size(job.element_bytes,
                [&]<class T>(T) HWY_ATTR { copy_stepped_as<T, -1, 0, 2, 3, 4>(job); });
}

void convert(const Conversion& job) {
  const DType from = job.source_dtype;
  const DType to = job.result_dtype;
  const auto bytes = static_cast<std::uint64_t>(job.run * size_of(to));
  if (from == to && bytes < 64) {
    with_constants<6>([&](auto power) TRANSOM_INLINED {
      if (std::bit_floor(bytes) == 1U << power) copy_short_runs<1 << power>(job);
    });
  } else if (from == to) {
    dispatch_size(size_of(to), [&]<class T>(T) HWY_ATTR { convert_as<T, T>(job); });
  } else if (from == DType::Float32 || to == DType::Float32) {
    dispatch_dtype(from == DType::Float32 ? to : from, [&]<class T>(T) HWY_ATTR {
      if constexpr (sizeof(T) <= 2) {
        from == DType::Float32 ? convert_as<float, T>(job) : convert_as<T, float>(job);
      }
    });
  } else if (from == DType::Float64 || to == DType::Float64) {
    from == DType::Float64 ? convert_as<double, std::uint8_t>(job)
                           : convert_as<std::uint8_t, double>(job);
  } else if (from == DType::UInt32) {
    convert_as<std::uint32_t, int64_t>(job);
  } else {
    dispatch_size(size_of(to), [&]<class T>(T) HWY_ATTR {
      from == DType::Int32 ? convert_as<std::int32_t, T>(job) : convert_as<int64_t, T>(job);
    });
  }
}

void divide(DType dtype, void* values, const void* divisors, double factor, int64_t count) {
  dispatch_floating(dtype, [&]<class T>(T) HWY_ATTR {
    using Lane = Builtin<T>;
    divide_as(static_cast<Lane*>(values), static_cast<const Lane*>(divisors),
              static_cast<Lane>(factor), count);
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::flush_streams() { hwy::FlushStream(); }

namespace transom::cpu::simd {

void transpose(const Transposition& job) { TRANSOM_DISPATCH(transpose)(job); }

void copy_stepped(const SteppedCopy& job) { TRANSOM_DISPATCH(copy_stepped)(job); }

void normalise(const Normalisation& job) { TRANSOM_DISPATCH(normalise)(job); }

void convert(const Conversion& job) { TRANSOM_DISPATCH(convert)(job); }

void divide(DType dtype, void* values, const void* divisors, double factor, std::int64_t count) {
  TRANSOM_DISPATCH(divide)(dtype, values, divisors, factor, count);
}

}  // namespace transom::cpu::simd
#endif

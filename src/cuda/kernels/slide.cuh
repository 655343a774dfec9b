// The index arithmetic of a pooling axis whose window is known at compile time.
#pragma once

#include "cuda/kernels/pooling.cuh"

namespace transom::cuda {

TRANSOM_INLINE constexpr int floor_div(int a, int b) { return a >= 0 ? a / b : -ceil_div(-a, b); }

TRANSOM_INLINE constexpr int common_factor(int a, int b) {
  while (b != 0) {
    const int rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/// A thread owns `Tile` results along the axis, `Pitch` apart. A pitch above 1 lets dilated
/// windows share their taps. The last tile moves back to end with the result, and then reaches
/// `Overhang` positions past the source's end, so only the rim of a tile needs bounds checks.
template <int Taps, int Stride, int Dilation, int Pad, int Tile, int Pitch, int Overhang>
struct Slide {
  static constexpr int kTaps = Taps;
  static constexpr int kStride = Stride;
  static constexpr int kDilation = Dilation;
  static constexpr int kPad = Pad;
  static constexpr int kTile = Tile;
  static constexpr int kPitch = Pitch;
  static constexpr bool kRagged = Overhang == kRaggedEnd;

  // Forward, a thread's taps lie on a lattice: kSpan points, kUnit inputs apart. Its windows start
  // kHop points apart, and a window's taps are kGap points apart.
  static constexpr int kUnit = Tile == 1 ? Dilation : common_factor(Pitch * Stride, Dilation);
  static constexpr int kHop = Pitch * Stride / kUnit;
  static constexpr int kGap = Dilation / kUnit;
  static constexpr int kSpan = (Tile - 1) * kHop + (Taps - 1) * kGap + 1;

  // Backward, a thread's inputs are read by these outputs, counted from its first input / Stride.
  static constexpr int kFirstReader = -floor_div((Taps - 1) * Dilation - Pad, Stride);
  static constexpr int kLastReader = (Tile - 1 + Pad) / Stride;

  /// The first of every N results.
  template <int N>
  using Every = Slide<Taps, Stride * N, Dilation, Pad, Tile / N, Pitch, Overhang>;

  TRANSOM_INLINE static int first_result(int strip, int last_start) {
    const auto number = static_cast<unsigned>(strip);
    const auto start = static_cast<int>(number / Pitch * (Pitch * Tile));
    return (Tile == 1 || kRagged ? start : lesser(start, last_start)) + number % Pitch;
  }

  TRANSOM_INLINE static int origin(int first_output) { return first_output * Stride - Pad; }

  /// Whether the input `distance` past a thread's origin is a tap of one of its windows.
  TRANSOM_INLINE static constexpr bool reads(int distance) {
    bool found = false;
    TRANSOM_UNROLL for (int o = 0; o < Tile; ++o) {
      const int along = distance - o * Pitch * Stride;
      found |= along >= 0 && along % Dilation == 0 && along / Dilation < Taps;
    }
    return found;
  }

  /// Whether that input exists.
  TRANSOM_INLINE static bool has_input(int origin, int distance, int size) {
    const bool certain = distance >= Pad && distance <= (kSpan - 1) * kUnit - Overhang;
    return certain || within(origin + distance, size);
  }

  /// The same for a reader, counted from output `base`.
  TRANSOM_INLINE static bool has_reader(int base, int reader, int size) {
    return (reader >= 0 && reader <= kLastReader - Overhang) || within(base + reader, size);
  }

  /// The taps from a lattice point in the leading padding to the first real one.
  TRANSOM_INLINE static int taps_skipped(int origin, int point) {
    if (point * kUnit >= Pad) return 0;
    return static_cast<unsigned>(greater(Dilation - 1 - origin - point * kUnit, 0)) / Dilation;
  }

  TRANSOM_INLINE static BasicAxis<int> specialised(BasicAxis<int> axis) {
    axis.sampling = Sampling::Sliding;
    axis.taps = Taps;
    axis.stride = Stride;
    axis.dilation = Dilation;
    axis.pad_before = Pad;
    return axis;
  }

  /// This axis's factor of an average's divisor; harmless for outputs that do not exist.
  TRANSOM_INLINE static float divisor(const BasicAxis<int>& axis, int o) {
    if (Taps == 1) return 1;
    const int low = axis.count_include_pad ? -Pad : 0;
    const int high = axis.in + (axis.count_include_pad ? axis.pad_after : 0);
    return static_cast<float>(greater(lesser(origin(o) + Taps, high) - greater(origin(o), low), 1));
  }

  /// The same for the output `step` into a forward tile, which is constant away from the rim.
  TRANSOM_INLINE static float divisor(const BasicAxis<int>& axis, int first, int step) {
    const bool whole = step * Stride >= Pad && (Tile - 1 - step) * Stride >= Overhang;
    return whole ? Taps : divisor(axis, first + step);
  }
};

/// The calling thread's plane and pack, and the position of its first result.
template <class Config>
TRANSOM_INLINE Item locate_strip(const StripArguments& arguments, int number) {
  Item item = locate<Config>(arguments.items, number);
  item.at[kDepth] = Config::Depth::first_result(item.at[kDepth], arguments.last_start[kDepth]);
  item.at[kHeight] = Config::Height::first_result(item.at[kHeight], arguments.last_start[kHeight]);
  item.at[kWidth] = Config::Width::first_result(item.at[kWidth], arguments.last_start[kWidth]);
  return item;
}

/// Stores `pack(slice, row, column)` at each place of a thread's tile that lies in the result.
template <class Config, class T, class Pack>
TRANSOM_INLINE void store_strip(const Plane<Config, T>& plane, const Shape& shape, const Item& item,
                                Pack pack) {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  const auto exists = [&](int a, bool ragged, int step) {
    return !ragged || item.at[a] + step < result_size<Config>(shape.axes[a]);
  };
  T* const corner = settled(plane.at(item.at[kDepth], item.at[kHeight], item.at[kWidth]));
  TRANSOM_UNROLL for (int line = 0; line < Depth::kTile * Height::kTile; ++line) {
    const int slice = line / Height::kTile;
    const int row = line % Height::kTile;
    T* const start = settled(plane.beside(corner, slice * Depth::kPitch, row * Height::kPitch, 0));
    TRANSOM_UNROLL for (int x = 0; x < Width::kTile; x += Config::kStoreColumns) {
      const auto values = pack(slice, row, x);
      if (exists(kDepth, Depth::kRagged, slice * Depth::kPitch) &
          exists(kHeight, Height::kRagged, row * Height::kPitch) &
          exists(kWidth, Width::kRagged && x > 0, x)) {
        store(plane.beside(start, 0, 0, x), values);
      }
    }
  }
}

}  // namespace transom::cuda

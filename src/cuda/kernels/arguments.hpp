// The kernels' parameters. The host and the device both compile this file.
#pragma once

#include "core/reduction.hpp"
#include "core/window.hpp"

namespace transom::cuda {

// NOLINTBEGIN(*-avoid-c-arrays, google-runtime-int): device code has no standard library.

using Long = long long;
using core::BasicAxis;
using core::Reduction;

enum class IndexForm : int { None, Flat, Offsets };

struct Pointers {
  const void* source;
  void* result;
  void* indices;
  const void* weight;
  const void* bias;
  void* workspace;
  const void* target;
  void* statistics;
  const void* grad_output;
};

/// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  unsigned value = 1;
  unsigned magic = 1;
  unsigned shift = 0;

  TRANSOM_INLINE int divide(int number) const {
    const auto n = static_cast<unsigned>(number);
    const auto high = static_cast<unsigned>(static_cast<unsigned long long>(n) * magic >> 32U);
    return static_cast<int>((high + n) >> shift);
  }

  /// Takes the lowest digit, in this base, off `number`.
  TRANSOM_INLINE int take(int& number) const {
    const int rest = divide(number);
    const int digit = number - rest * static_cast<int>(value);
    number = rest;
    return digit;
  }
};

/// Strides in elements. Only the general kernel needs 64 bits inside a plane.
template <class Index>
struct BasicView {
  Long batch;
  Long plane;
  Index axis[3];
  Index inner;
};

template <class Index>
struct BasicShape {
  BasicAxis<Index> axes[3];
  BasicView<Index> source;
  BasicView<Index> result;
  BasicView<Index> indices;
  Index flat_step[3];  // What one step along each axis adds to a flat index.
  Index planes;        // Of the whole batch.
  Index inner;
  Divisor planes_per_item;
  double divisor_override;
};

using View = BasicView<int>;
using Shape = BasicShape<int>;

struct GeneralArguments {
  BasicShape<Long> shape;
  Long planes_per_item;
  Long results;
};

/// Numbers work items: packs of channels fastest, then width, height, depth and planes.
struct Items {
  int count;
  Divisor packs;
  Divisor along[3];
};

/// The overhang of an axis whose last tile cannot move back, and so is checked all over.
inline constexpr int kRaggedEnd = 1 << 20;

struct StripArguments {
  Shape shape;
  Items items;
  int last_start[3];
};

struct SpreadArguments {
  Shape shape;
  Items items;
  Divisor strides[3];
};

struct NearestArguments {
  Shape shape;
  int results;
  int packs;
  int rows;
  Divisor inner;
  Divisor row;  // Width x inner.
  Divisor height;
  Divisor depth;
};

struct TeamArguments {
  Shape shape;
  Items items;
  Divisor splits;
  int split_axis;
  int taps_per_split;
  int across_bits = 0;  // The team's sides, as powers of two.
  int down_bits = 0;
  int groups_per_block = 1;  // Of teams abreast.
};

/// A block's share of the result: some planes, one depth, a rectangle and a chunk of channels.
struct Tiling {
  int planes;
  Divisor rows;
  Divisor columns;
  Divisor chunk;
  Divisor chunks;
  Divisor tiles_across;
  Divisor tiles_down;
  Divisor depths;
};

/// Where a block keeps its windows and weights in shared memory.
struct TableLayout {
  int taps[3];
  Divisor entries;    // One for the depth, then the tile's rows, then its columns.
  int threads_each;   // Threads that share an entry's weights.
  int weights_at[3];  // In weights, from the first.
  int bytes;          // Of all the tables; a multiple of 16.
};

struct DirectArguments {
  Shape shape;
  Tiling tiling;
  Divisor runs_per_row;
  Divisor marches;  // Per tile.
  int rows_per_march;
  int planes_abreast;
  int prefetches;
};

struct SeparableArguments {
  Shape shape;
  Tiling tiling;
  TableLayout tables;
  Divisor loads_per_line;
  Divisor stores_per_line;
  int pitch;
};

/// A run of windows loops over the taps that they all share, if there are more.
inline constexpr int kLongestUnrolledCore = 24;

struct SweepArguments {
  Shape shape;
  Tiling tiling;
  Divisor span;       // The most source columns that a tile reads.
  Divisor runs_down;  // Per tile.
  Divisor lines;      // Planes x rows.
  int pitch;
  int row_bytes;      // From one row of the source to the next.
  Divisor phases[3];  // See kernels/phases.cuh.
};

/// Strides between lines, in elements, and between the positions along one.
struct AxisView {
  Long batch;
  Long plane;
  int line;
  int step_bytes;
};

struct AxisPassArguments {
  BasicAxis<int> axis;
  AxisView source;
  AxisView result;
  int threads;
  int elements;  // Side by side at each position.
  Divisor abreast;
  Divisor runs;
  Divisor groups;  // Of threads abreast, per position.
  Divisor lines;
  Divisor planes_per_item;
  double divisor;
};

struct CopyArguments {
  Long elements;
};

struct TransposeArguments {
  /// A batch of matrices with dense rows. Strides are in elements.
  struct Side {
    Long item;
    Long row;
    int columns;
  };

  Side sides[2];  // The source, then the result.
  Divisor tiles_across;
  Divisor tiles_down;
};

struct ScatterArguments {
  Shape shape;
  Tiling tiling;
  Divisor span;  // The most output columns that reach a tile.
  Divisor taps_across;
  Divisor taps_down;
  Divisor input_rows;
  Divisor input_columns;
  int winner_pitch;
  int result_pitch;
};

/// How a tile of whole planes lies in global memory.
enum class TileForm : int {
  Flat,     // As one run, just as in shared memory.
  Even,     // With one distance between all its pixels.
  Strided,  // In any other way.
};

/// Which two 16-bit elements share a register.
enum class Pairing : int { None, Channels, Planes };

/// The copy of a tensor's tile in shared memory.
struct Staging {
  int at;  // In bytes.
  TileForm form;
  int pitch;
  Divisor row;  // Width x chunk.
  Divisor height;
  Divisor depth;
};

/// The lines that a pass reads or writes in shared memory. Strides are in cells.
struct LineStrides {
  int at;  // In bytes.
  int bytes;
  int row;
  int outer;
  int step;  // Along a line.
};

/// One axis's pass over a tile. Its work items are numbered by group of lines, and then by their
/// place along the lines. Lines are numbered by `adjacent`, by `rows`, and then by the rest.
struct PlanePass {
  BasicAxis<int> axis;
  core::Range<int> sources;  // The positions that the tile holds. A block sets those of a band.
  core::Range<int> results;
  LineStrides from;
  LineStrides to;
  Divisor adjacent;
  Divisor rows;
  Divisor groups;
  Divisor index_step;  // What one tap along the axis adds to an index.
  unsigned out_magic;  // These two divide by `axis.out`, as a Divisor's do.
  unsigned out_shift;
  int lines;
  int pieces;  // The items to a group.
  int share;   // The results along a line that an item makes.
  int taps;
  int fewest_taps;
  int room;      // For source positions.
  int certain;   // The sources from an item's first tap on that surely exist.
  int extra_at;  // In bytes: the table of weights, or the indices that go with `to`.
};

/// All that does not depend on the batch, which a fitted kernel has as constants.
struct PlaneLayout {
  PlanePass passes[3];
  Staging source;
  Staging result;
  Staging indices;
  Divisor chunk;
  Divisor chunks;
  Divisor bands;  // Of a plane that is too large for one tile, along its outermost axis.
  int band;       // The results of each.
  int band_axis;
  int band_pass;
  int planes;  // Of a tile.
  int inner;
};
static_assert(sizeof(PlaneLayout) == 200 * sizeof(int), "padding would put stray bytes in stubs");

struct PlaneArguments {
  Shape shape;
  PlaneLayout layout;
  int tiles;  // In each band.
  int turns;  // The tiles that a block takes.
};

/// One uint8 image and the part of its resize that is wanted.
struct PixelSource {
  const unsigned char* data;
  Long channel_offsets[4];
  int row_stride;
  int column_stride;
  BasicAxis<int> axes[2];
  int top;
  int left;
  Long low;  // The bytes from `data` that may be read.
  Long high;
};

/// An image of a ragged batch, and where it goes in its result.
struct PlacedImage {
  PixelSource source;
  int top;
  int left;
  int height;
  int width;
  int flips;
  int order[4];  // The filtered channel that each of the result's takes.
};

/// Bytes after the copied rows that may be read.
inline constexpr int kCopyMargin = 80;

struct PixelArguments {
  PixelSource image;  // The first plane's, unless the workspace holds a list of images.
  Shape shape;
  Tiling tiling;
  int height;  // Of the result.
  int width;
  int stores_align;
  Long result_channel_stride;
  double gain[4]{};
  double offset[4]{};
  int fill[4]{};            // The pixel around an image, or -1 for a result of zero.
  Divisor groups_across{};  // Of 16 columns, per tile.
  int band_words[2]{};
  int column_band_at = 0;
  int copies_at = 0;
  int copy_bytes = 0;
  int filtered_words = 0;
};

struct Matrix {
  Long row;
  Long column;
};

struct LinearArguments {
  Long rows;
  Long in_features;
  Long out_features;
  Matrix source;
  Matrix weight;
  Matrix bias;
  Matrix result;
  Divisor row_groups;
  int has_bias;
};

/// The columns of resized logits that a warp takes.
inline constexpr int kWarpColumns = 32;

struct LogitArguments {
  BasicAxis<int> axes[3];
  BasicView<Long> logits;  // The classes are the planes.
  BasicView<Long> gradient;
  BasicView<Long> labels;
  BasicView<Long> losses;
  BasicView<Long> dense;  // Of each list of the statistics.
  Long pixels;
  Long ignore_index;
  double kept;    // The share of the loss that a label keeps after smoothing.
  double spread;  // The share that each class gets.
  int classes;
  int has_weight;
  int keeps_statistics;
  int is_per_pixel;
  int is_mean;

  // Warps are numbered by these, the first fastest, and then by item.
  int warps;
  Divisor strips;
  Divisor pieces;  // Of a cell's rows.
  Divisor row_cells;
  Divisor slices;

  // A gradient's partial sums, and the threads that add them.
  int slots_per_line;
  int padded_classes;
  int groups_in_all;
  Divisor groups;  // Of classes.
  Divisor inputs[3];

  // Logits that are resized along the depth alone, and their pixels.
  BasicView<Long> slice_logits;
  int slice_pixels;
};

// NOLINTEND(*-avoid-c-arrays, google-runtime-int)

}  // namespace transom::cuda

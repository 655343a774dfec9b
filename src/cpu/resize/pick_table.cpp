// Finds the source of each piece of a nearest resize's line, and byte shuffles that do the same.
#include "cpu/resize/pick_table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace transom::cpu {
namespace {

using simd::kShuffleBytes;
using simd::Shuffle;

constexpr int64_t kShortRowBytes = 4 * kShuffleBytes;
constexpr int64_t kSmallPlaneBytes = 4096;
constexpr int64_t kManyPlanes = 16;
// What it takes to find a shuffle, where using one, or copying a piece, costs 1.
constexpr double kFindingCost = 128;

/// For each byte of a block, its place in the source.
using Block = std::array<int64_t, kShuffleBytes>;

int64_t pixel_bytes(const WindowProblem& problem) { return problem.inner * size_of(problem.dtype); }

bool has_dense_planes(const WindowProblem& problem, const core::Strides& strides,
                      const Sizes& size) {
  const int64_t row = size[kX] * size[kChannel];
  return problem.has_dense_rows(strides) && (size[kY] == 1 || strides.axis[1] == row) &&
         (size[kZ] == 1 || strides.axis[0] == size[kY] * row);
}

/// How many shuffles a block may take and still be quicker than its pieces, over so many lines.
int most_shuffles(int64_t piece_bytes, int64_t lines) {
  const double pieces = double{kShuffleBytes} / real(piece_bytes);
  const double each = 1 + kFindingCost / real(lines);
  return std::min(static_cast<int>(pieces / each), simd::kMostShuffles);
}

Block block_at(int64_t to, std::span<const int64_t> pieces, int64_t piece_bytes) {
  Block block{};
  int64_t piece = to / piece_bytes;
  int64_t within = to % piece_bytes;
  for (int64_t& from : block) {
    from = pieces[piece] + within;
    if (++within == piece_bytes) {
      within = 0;
      ++piece;
    }
  }
  return block;
}

/// Takes the lowest bytes of a block that one shuffle reaches, and marks them as taken.
std::optional<Shuffle> take_shuffle(Block& block, int64_t to, int64_t source_bytes) {
  constexpr int64_t kTaken = INT64_MAX;
  const int64_t lowest = std::ranges::min(block);
  if (lowest == kTaken) return std::nullopt;
  const int64_t base = std::min(lowest, source_bytes - kShuffleBytes);
  Shuffle shuffle{{}, static_cast<int32_t>(base), static_cast<int32_t>(to)};
  for (int64_t at = 0; at < kShuffleBytes; ++at) {
    const bool is_near = block[at] - base < kShuffleBytes;
    shuffle.order[at] = is_near ? static_cast<std::uint8_t>(block[at] - base) : Shuffle::kNoByte;
    if (is_near) block[at] = kTaken;
  }
  return shuffle;
}

}  // namespace

PickTable PickTable::of_columns(const WindowProblem& problem, Range columns) {
  constexpr std::array<int64_t, 1> kOneRow{};
  return {problem, kOneRow, columns, problem.axes[kWidth].in};
}

PickTable PickTable::of_planes(const WindowProblem& problem) {
  const auto& [depth, height, width] = problem.axes;
  std::vector<int64_t> rows;
  for (int64_t z = 0; z < depth.out; ++z) {
    for (int64_t y = 0; y < height.out; ++y) {
      rows.push_back(core::nearest(depth, z) * problem.source.axis[0] +
                     core::nearest(height, y) * problem.source.axis[1]);
    }
  }
  return {problem, rows, {0, width.out}, depth.in * height.in * width.in};
}

bool PickTable::fits_planes(const WindowProblem& problem) {
  const Sizes source = source_sizes(problem);
  const Sizes result = result_sizes(problem);
  const int64_t pixel = pixel_bytes(problem);
  return std::min(source[kX], result[kX]) < kShortRowBytes / pixel &&
         result[kZ] * result[kY] * result[kX] <= kSmallPlaneBytes / pixel &&
         problem.batch * result[kPlane] >= kManyPlanes &&
         has_dense_planes(problem, problem.source, source) &&
         has_dense_planes(problem, problem.result, result);
}

PickTable::PickTable(const WindowProblem& problem, std::span<const int64_t> rows, Range columns,
                     int64_t source_pixels)
    : columns_(columns) {
  const int64_t element = size_of(problem.dtype);
  const int64_t pixel = pixel_bytes(problem);
  const bool is_dense = problem.has_dense_rows(problem.source);
  const bool is_one_copy = pixel >= kShuffleBytes || std::has_single_bit(std::uint64_t(pixel));
  piece_bytes_ = is_dense || (problem.source.inner == 1 && is_one_copy) ? pixel : element;

  const int64_t per_pixel = pixel / piece_bytes_;
  const int64_t width = columns.last - columns.first;
  const Axis axis = problem.axes[kWidth];
  const int64_t column_bytes = problem.source.axis[kWidth] * element;
  pieces_.resize(std::ssize(rows) * width * per_pixel);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t piece = 0; piece < per_pixel; ++piece) {
      const int64_t start = (rows[row] + piece * problem.source.inner) * element;
      int64_t* const pieces = &pieces_[row * width * per_pixel + piece];
      for (int64_t x = 0; x < width; ++x) {
        pieces[x * per_pixel] = start + core::nearest(axis, columns.first + x) * column_bytes;
      }
    }
  }

  if (!is_dense || pixel >= kShuffleBytes) return;
  if (!is_one_copy) count_roomy_pieces(source_pixels * pixel);
  const int64_t lines = problem.result_elements() / problem.inner / axis.out / std::ssize(rows);
  find_permutations(source_pixels * pixel);
  if (permutations_.empty())
    find_shuffles(source_pixels * pixel, most_shuffles(piece_bytes_, lines));
}

void PickTable::count_roomy_pieces(int64_t source_bytes) {
  const auto rounded = static_cast<int64_t>(std::bit_ceil(std::uint64_t(piece_bytes_)));
  while (roomy_pieces_ + 1 < std::ssize(pieces_) &&
         pieces_[roomy_pieces_] + rounded <= source_bytes) {
    ++roomy_pieces_;
  }
}

/// Finds none unless every vector of a line has one.
void PickTable::find_permutations(int64_t source_bytes) {
  const int64_t vector = simd::vector_bytes();
  const int64_t bytes = std::ssize(pieces_) * piece_bytes_;
  if (piece_bytes_ != 4 || vector == kShuffleBytes || std::min(bytes, source_bytes) < vector ||
      source_bytes > INT32_MAX) {
    return;
  }
  for (int64_t next = 0; next < bytes; next += vector) {
    const int64_t to = std::min(next, bytes - vector);
    const auto pieces = std::span(pieces_).subspan(to / 4, vector / 4);
    const auto [lowest, highest] = std::ranges::minmax(pieces);
    const int64_t from = std::min(lowest, source_bytes - vector);
    if (highest - from >= vector) return permutations_.clear();
    simd::LanePick pick{{}, static_cast<int32_t>(from), static_cast<int32_t>(to)};
    for (std::size_t lane = 0; lane < pick.lanes.size(); ++lane) {
      const int64_t piece = lane < pieces.size() ? pieces[lane] : from;
      pick.lanes[lane] = static_cast<std::uint8_t>((piece - from) / 4);
    }
    permutations_.push_back(pick);
  }
}

void PickTable::find_shuffles(int64_t source_bytes, int most) {
  const int64_t bytes = std::ssize(pieces_) * piece_bytes_;
  if (most == 0 || std::min(bytes, source_bytes) < kShuffleBytes || source_bytes > INT32_MAX)
    return;

  // Each block gets room for the most, and then gives up what none of them needed.
  Shuffle idle{};
  idle.order.fill(Shuffle::kNoByte);
  const int64_t blocks = ceil_div(bytes, kShuffleBytes);
  std::vector<Shuffle> found(blocks * most, idle);
  int needed = 0;
  for (int64_t at = 0; at < blocks; ++at) {
    const int64_t to = std::min(at * kShuffleBytes, bytes - kShuffleBytes);
    Block block = block_at(to, pieces_, piece_bytes_);
    int count = 0;
    while (const std::optional<Shuffle> shuffle = take_shuffle(block, to, source_bytes)) {
      if (count == most) return;
      found[at * most + count++] = *shuffle;
    }
    needed = std::max(needed, count);
  }
  shuffles_per_block_ = needed;
  shuffles_.reserve(blocks * needed);
  for (auto block = found.begin(); block != found.end(); block += most) {
    shuffles_.insert(shuffles_.end(), block, block + needed);
  }
}

}  // namespace transom::cpu

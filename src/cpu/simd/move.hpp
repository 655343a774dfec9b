// Routines that rearrange or convert elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/lookahead.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

/// Element c of row r is `by_row[rows[r] + c]`, and also `by_column[c * pitch + r]`.
struct Transposition {
  enum class Direction : std::uint8_t { ToColumns, ToRows };

  Direction direction;
  int element_bytes;
  void* by_row;
  std::span<const std::int64_t> rows;
  std::int64_t columns;
  void* by_column;
  std::int64_t pitch;
  Lookahead& lookahead;
};

/// Fast from a vector's worth of rows and 16 bytes of columns.
void transpose(const Transposition& job);

/// `rows` rows of `run` elements, which need not be adjacent. Steps and pitches are in elements.
struct SteppedCopy {
  int element_bytes;
  const void* source;
  std::int64_t source_step;
  std::int64_t source_pitch;
  void* result;
  std::int64_t result_step;
  std::int64_t result_pitch;
  std::int64_t rows;
  std::int64_t run;
};

/// Fast into dense rows, from a step of -1 to 4.
void copy_stepped(const SteppedCopy& job);

/// `rows` runs of `run` elements, a pitch apart.
struct Conversion {
  const void* source;
  DType source_dtype;
  std::int64_t source_pitch;
  void* result;
  DType result_dtype;
  std::int64_t result_pitch;
  std::int64_t rows;
  std::int64_t run;
};

/// Between a dtype and the lanes that it is computed in, or from labels to indices.
void convert(const Conversion& job);

/// Orders the calling thread's streamed stores before its later ones.
void flush_streams();

/// values[i] /= divisors[i] * factor, in float32 or float64.
void divide(DType dtype, void* values, const void* divisors, double factor, std::int64_t count);

/// result[i] = pixels[i] * gain + offset with one rounding, where up to four channels take turns.
struct Normalisation {
  const std::uint8_t* pixels;
  std::int64_t count;
  std::span<const double> gains;
  std::span<const double> offsets;
  void* result;
  DType dtype;
};

void normalise(const Normalisation& job);

}  // namespace transom::cpu::simd

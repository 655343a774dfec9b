// The jobs of `signal`: finding the taps of a piece of a row, and applying them to rows.
//
// An output reads a pair of adjacent inputs. A tap of zero weight is left out, whatever it holds.
#pragma once

#include <cstdint>

#include "core/window.hpp"
#include "transom/tensor.hpp"

namespace transom::cpu::simd {

struct SignalTaps {
  DType dtype;
  core::Range<std::int64_t> outputs;
  std::int64_t* cells;  // For each output, the first input of its pair.
  void* weights;        // For each output, two lanes.
};

/// For a linear or nearest axis of two inputs or more.
void find_taps(const core::BasicAxis<std::int64_t>& axis, const SignalTaps& taps);

/// Fills a range of each row, which is at least a vector long. The pointers are at a row's start.
struct SignalRows {
  SignalTaps taps;
  core::Range<std::int64_t> results;
  std::int64_t rows;
  const void* source;
  std::int64_t source_pitch;
  void* result;
  std::int64_t result_pitch;
  void* pairs;      // Scratch: two lanes for each result, and for one more.
  void* gradients;  // Scratch of a gradient: a lane for each output.
};

/// The taps are those of the results.
void blend_pairs(const SignalRows& job);

/// Its gradient. The taps are those of all outputs that read the results.
void spread_pairs(const SignalRows& job);

}  // namespace transom::cpu::simd

// What a Metal planner decides: the shaders to compile, their table, and how to launch them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "metal/shader.hpp"

namespace transom::metal {

// NOLINTBEGIN(*-avoid-c-arrays, bugprone-suspicious-include)
#include "metal/kernels/numbers.metal"
// NOLINTEND(*-avoid-c-arrays, bugprone-suspicious-include)

/// The first five are in the order of core::Call's tensors.
enum class Buffer { Source, Result, Indices, Weight, Bias, Workspace };

struct Launch {
  Shader shader;
  Numbers numbers{};
  /// The kernel's source, result, first and second. Metal wants even an unused one bound.
  std::array<Buffer, 4> buffers{Buffer::Source, Buffer::Result, Buffer::Result, Buffer::Result};

  /// In whole groups.
  [[nodiscard]] std::int64_t threads() const {
    return ((std::int64_t{numbers.sites} << numbers.team_bits) + kThreads - 1) / kThreads *
           kThreads;
  }
};

struct Schedule {
  std::vector<Launch> launches;
  std::vector<std::int32_t> table{};
  std::size_t workspace_bytes = 0;
};

}  // namespace transom::metal

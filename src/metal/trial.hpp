// A small problem that runs the same shaders as a given one, and the CPU's answer to it. No Metal
// compiler is at hand where transom is tested, so each kernel is tried on one before it is trusted.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/call.hpp"
#include "metal/planner.hpp"

namespace transom::metal {

/// The operands of windows and products, which are all that Metal runs.
inline constexpr int kOperandCount = core::kBias + 1;

struct Trial {
  struct Operand {
    DType dtype = DType::UInt8;
    std::vector<std::byte> bytes;  // Empty if there is no such operand.
    bool is_written = false;       // Then the bytes are the right answer.
  };

  Schedule schedule;
  std::array<Operand, kOperandCount> operands;
};

/// Throws DeviceError if it finds none.
Trial trial_of(const Planner& planner, const core::Problem& problem);

}  // namespace transom::metal

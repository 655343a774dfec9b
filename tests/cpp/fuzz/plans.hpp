#pragma once

#include <cstdint>
#include <span>

namespace transom::test {

/// Reads any bytes as a call's arguments, plans it with every kernel, and runs it on the CPU if it
/// is small. Returns whether the arguments were valid; any error but a refusal escapes.
bool plan_from_bytes(std::span<const std::uint8_t> bytes);

}  // namespace transom::test

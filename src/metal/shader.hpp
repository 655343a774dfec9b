// The source of one Metal kernel: a planner's constants, and files of kernels/.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transom/tensor.hpp"

namespace transom::metal {

/// In every group. Pipelines may allow fewer than Metal's 1,024.
inline constexpr int kThreads = 256;

class Shader {
 public:
  /// The dtypes of the kernel's four buffers. All are held as unsigned bits.
  struct Types {
    DType source;
    DType result;
    DType first;
    DType second;
  };

  /// `files` must be literals.
  Shader(std::vector<std::string_view> files, DType element, const Types& types,
         bool has_flat_indices = false);

  Shader& constant(std::string_view name, std::int64_t value);
  Shader& flag(std::string_view name, bool value);
  Shader& alias(std::string_view name, std::string_view type);

  [[nodiscard]] std::string_view name() const { return files_.back(); }
  /// Its one kernel is called `run`.
  [[nodiscard]] std::string source() const;

  bool operator==(const Shader&) const = default;

 private:
  std::vector<std::string_view> files_;
  std::string definitions_;
};

}  // namespace transom::metal

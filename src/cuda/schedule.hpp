// What a planner decides: the kernels to compile, and how to launch them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/driver.hpp"
#include "transom/tensor.hpp"

namespace transom::cuda {

/// Whether a launch's buffers start on 16-byte boundaries. That changes only the width of memory
/// instructions, so one schedule serves any addresses and gives the same bits.
struct Alignment {
  bool loads = true;
  bool stores = true;
};

/// The few lines of source that instantiate one of the device templates.
class Stub {
 public:
  /// `file` is in kernels/, and defines `kernel`<Config>::run(Pointers, `arguments`).
  Stub(std::string_view file, std::string_view kernel, std::string_view arguments, int threads);

  Stub& constant(std::string_view name, std::int64_t value);
  Stub& enumerator(std::string_view name, std::string_view type, int value);
  Stub& flag(std::string_view name, bool value);
  Stub& alias(std::string_view name, std::string_view type);
  Stub& alias(std::string_view name, DType dtype);
  /// Names `type`<`arguments`...>.
  Stub& alias(std::string_view name, std::string_view type,
              std::initializer_list<std::int64_t> arguments);

  /// Leaves registers for this many blocks a multiprocessor; 1 unless told. With 0 the assembler
  /// aims for as many as it can, even if each load then has to wait for the one before.
  Stub& resident_blocks(int count) {
    resident_blocks_ = count;
    return *this;
  }

  [[nodiscard]] int threads() const { return threads_; }
  /// The kernel's name in the compiled module, and in profilers.
  [[nodiscard]] std::string entry() const;
  [[nodiscard]] std::string source(Alignment alignment = {}) const;

 private:
  std::string_view file_;
  std::string_view kernel_;
  std::string_view arguments_;
  int threads_;
  int resident_blocks_ = 1;
  std::string members_;
};

struct Launch {
  template <class Arguments>
  Launch(Stub kernel, const Arguments& values, std::int64_t blocks, std::int64_t shared_bytes = 0)
      : stub(std::move(kernel)),
        grid{static_cast<unsigned>(blocks), static_cast<unsigned>(stub.threads()),
             static_cast<unsigned>(shared_bytes)},
        arguments(sizeof values) {
    std::memcpy(arguments.data(), &values, sizeof values);
  }

  Stub stub;
  Grid grid;
  std::vector<std::byte> arguments;
  // Bytes into the workspace, if it takes the place of the source or of the result.
  std::optional<std::int64_t> source_in_workspace;
  std::optional<std::int64_t> result_in_workspace;
  // Bytes into each buffer, for a problem that is run in slices.
  std::int64_t source_offset = 0;
  std::int64_t result_offset = 0;
  std::int64_t indices_offset = 0;
};

struct Schedule {
  std::vector<Launch> launches;
  std::string label;  // Tells this variant from the kernel's others.
  std::size_t workspace_bytes = 0;
  std::vector<std::byte> upload{};  // Copied to the start of the workspace before the launches.
};

}  // namespace transom::cuda

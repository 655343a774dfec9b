// What a planner decides: the kernels to compile, and how to launch them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "cuda/driver.hpp"
#include "cuda/stub.hpp"

namespace transom::cuda {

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

// The functions of transom.functional, by name, and their arguments as the library's operators.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "argument.hpp"
#include "core/parameters.hpp"
#include "core/problem.hpp"

namespace transom::python {

using core::Sizing;

struct NamedOperator {
  std::string name;
  std::string_view family;
  int rank = 0;  // Zero if the name does not say.
  core::Record record;
  Operator defaults;  // Unused for a product.
  nb::handle python_name = interned(name.c_str());
  // For transom.report().
  std::atomic<std::int64_t> forward_calls = 0;
  std::atomic<std::int64_t> backward_calls = 0;

  [[nodiscard]] bool is_product() const { return record.sizing == Sizing::Product; }
  [[nodiscard]] bool resizes() const { return record.sizing == Sizing::Resize; }
  [[nodiscard]] bool selects() const { return !is_product() && core::selects(record.reduction); }
  [[nodiscard]] int spatial_rank(int input_rank) const { return resizes() ? input_rank - 2 : rank; }
  void count_call(core::Pass pass) {
    ++(pass == core::Pass::Backward ? backward_calls : forward_calls);
  }
};

std::deque<NamedOperator>& named_operators();
NamedOperator& operator_named(nb::handle name);

/// `arguments` are those of the Python function that follow its input, in order. With `offsets`,
/// an operator that has indices and returns none records Indices::Offsets.
Operator parse_operator(const NamedOperator& named, const nb::tuple& arguments, int input_rank,
                        bool offsets);

/// What autocast does to the inputs of PyTorch's operator of this name.
enum class Autocast { KeepsDtype, CastsToFloat32, CastsToLowPrecision };

/// Of `arguments`, only a mode and `return_indices` are read.
Autocast autocast_rule(const NamedOperator& named, const nb::tuple& arguments, int input_rank,
                       bool is_cuda);

}  // namespace transom::python

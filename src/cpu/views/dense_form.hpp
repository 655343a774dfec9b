// Finds the layout, and the order of axes, in which the least of a problem has to be copied for all
// its operands to have dense rows.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/box.hpp"
#include "cpu/vocabulary.hpp"

namespace transom::cpu {

class DenseForm {
 public:
  /// As [items, depth, height, width, channels], with the axes in the form's order.
  struct Operand {
    DType dtype = DType::Float32;
    Sizes sizes{};  // Zero for indices that the problem does not have.
    Sizes strides{};
    bool is_copied = false;
  };

  enum Role { kSource, kResult, kIndices, kRoleCount };

  /// The form that copies the fewest bytes.
  static DenseForm of(const WindowProblem& problem);

  [[nodiscard]] const std::array<Operand, kRoleCount>& operands() const { return operands_; }
  [[nodiscard]] int64_t items() const { return operands_[kSource].sizes[kPlane]; }
  [[nodiscard]] int64_t channels() const { return operands_[kSource].sizes[kChannel]; }
  [[nodiscard]] bool is_channels_last() const { return is_channels_last_; }
  /// For one channel of one item.
  [[nodiscard]] double copied_bytes() const;

  /// The strides of a copy of this size.
  [[nodiscard]] Sizes dense_strides(const Sizes& size) const;
  /// The problem of some items and channels, over copies of that size where there are any.
  [[nodiscard]] WindowProblem part(int64_t items, int64_t channels) const;

 private:
  using Order = std::array<int, 3>;

  DenseForm(const WindowProblem& problem, const Order& order, bool is_channels_last);

  [[nodiscard]] bool has_dense_rows(const Operand& operand) const;
  [[nodiscard]] core::Strides canonical(const Sizes& size, const Sizes& strides) const;

  WindowProblem problem_;
  bool is_channels_last_;
  std::array<Operand, kRoleCount> operands_;
};

}  // namespace transom::cpu

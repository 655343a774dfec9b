// One-shot calls. Each finds its plan in the cache and runs it.
#pragma once

#include "transom/operators.hpp"
#include "transom/runtime.hpp"
#include "transom/segmentation.hpp"
#include "transom/tensor.hpp"

namespace transom {

void forward(const Operator& op, const ConstTensorView& input, const TensorView& output,
             const Context& context = {});

/// Max pooling whose `indices` is not Indices::None.
void forward(const Operator& op, const ConstTensorView& input, const TensorView& output,
             const TensorView& indices, const Context& context = {});

void backward(const Operator& op, const ConstTensorView& grad_output, const TensorView& grad_input,
              const Context& context = {});

/// Max pooling, with the indices that its forward wrote.
void backward(const Operator& op, const ConstTensorView& grad_output,
              const ConstTensorView& indices, const TensorView& grad_input,
              const Context& context = {});

/// `bias` may be null.
void linear(const ConstTensorView& input, const ConstTensorView& weight,
            const ConstTensorView* bias, const TensorView& output, const Context& context = {});

/// `weight` may be null. On a GPU these two may need the workspace that their Plan names. A loss
/// that needs a gradient takes a Plan too, which gives the layout of its statistics.
void interpolate_cross_entropy(const InterpolateCrossEntropy& op, const ConstTensorView& input,
                               const ConstTensorView& target, const ConstTensorView* weight,
                               const TensorView& loss, const Context& context = {});

void interpolate_argmax(const InterpolateArgmax& op, const ConstTensorView& input,
                        const TensorView& output, const Context& context = {});

}  // namespace transom

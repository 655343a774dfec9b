// The whole public interface of transom.
#pragma once

#include "transom/calls.hpp"
#include "transom/error.hpp"
#include "transom/operators.hpp"
#include "transom/plan.hpp"
#include "transom/preprocess.hpp"
#include "transom/runtime.hpp"
#include "transom/segmentation.hpp"
#include "transom/tensor.hpp"

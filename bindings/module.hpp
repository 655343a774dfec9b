// The parts of the extension module. transom/_native.pyi documents what they define.
#pragma once

#include <nanobind/nanobind.h>

namespace transom::python {

/// Defines a function whose arguments may all be None, so that its own checks word the errors.
template <class Result, class... Parameters>
void define(nanobind::module_& module, const char* name, Result (*function)(Parameters...)) {
  module.def(name, function, (void(sizeof(Parameters)), nanobind::arg().none())...);
}

void define_autograd(nanobind::module_& module);
void define_buffers(nanobind::module_& module);
void define_calls(nanobind::module_& module);
void define_composites(nanobind::module_& module);
void define_costs(nanobind::module_& module);
void define_device_kernels(nanobind::module_& module);
void define_layouts(nanobind::module_& module);
void define_library(nanobind::module_& module);
void define_metal(nanobind::module_& module);
void define_nn_modules(nanobind::module_& module);
void define_operators(nanobind::module_& module);
void define_plan(nanobind::module_& module);
void define_preprocess(nanobind::module_& module);
void define_segmentation(nanobind::module_& module);
void define_switch(nanobind::module_& module);

}  // namespace transom::python

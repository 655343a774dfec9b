# The device source is not compiled here. It is embedded as text, for NVRTC.
include(Embed)
file(GLOB device_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/kernels/*")
list(APPEND device_sources
  "${PROJECT_SOURCE_DIR}/src/core/window.hpp" "${PROJECT_SOURCE_DIR}/src/core/filter.hpp"
  "${PROJECT_SOURCE_DIR}/src/core/reduction.hpp" "${PROJECT_SOURCE_DIR}/src/core/cells.hpp")
transom_embed(device_sources.inc ${device_sources})

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(transom PRIVATE ${cuda_sources})

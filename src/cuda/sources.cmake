# The device source is not compiled here. It is embedded as text, for NVRTC.
file(GLOB device_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/kernels/*")
list(APPEND device_sources
  "${PROJECT_SOURCE_DIR}/src/core/window.hpp" "${PROJECT_SOURCE_DIR}/src/core/filter.hpp"
  "${PROJECT_SOURCE_DIR}/src/core/reduction.hpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_sources})

set(embedded "")
foreach(path IN LISTS device_sources)
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/src" "${path}")
  file(READ "${path}" text)
  string(APPEND embedded "SourceFile{\"${name}\", R\"transom(${text})transom\"},\n")
endforeach()
set(generated "${PROJECT_BINARY_DIR}/generated")
file(WRITE "${generated}/device_sources.draft" "${embedded}")
file(COPY_FILE "${generated}/device_sources.draft" "${generated}/device_sources.inc"
  ONLY_IF_DIFFERENT)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(transom PRIVATE ${cuda_sources})
target_include_directories(transom PRIVATE "${generated}")

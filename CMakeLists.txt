cmake_minimum_required(VERSION 3.24)
if(CMAKE_HOST_WIN32)
  message(FATAL_ERROR "transom does not build on Windows. Use Linux, WSL or macOS.")
endif()
project(transom VERSION 0.2.0 LANGUAGES CXX)

option(TRANSOM_BUILD_TESTS "Build the C++ tests" OFF)
option(TRANSOM_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

# Without contraction, window coordinates have the same bits on every target and on the device.
add_compile_options(-Wall -Wextra -ffp-contract=off $<$<BOOL:${TRANSOM_WERROR}>:-Werror>)
# GCC 12 can rewrite a loop's address to count from null, take that for a null dereference, and so
# drop every call of the function.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-delete-null-pointer-checks>)

find_package(Threads REQUIRED)

file(GLOB core_sources CONFIGURE_DEPENDS src/core/*.cpp)
add_library(transom STATIC ${core_sources} src/backends.cpp)
add_library(transom::transom ALIAS transom)
target_compile_features(transom PUBLIC cxx_std_20)
target_include_directories(transom
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_link_libraries(transom PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

include(src/cpu/sources.cmake)
include(src/cuda/sources.cmake)
include(src/metal/sources.cmake)

include(Install)
if(SKBUILD)
  add_subdirectory(bindings)
endif()
if(TRANSOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

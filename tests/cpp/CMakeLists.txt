set(TRANSOM_SANITIZE "" CACHE STRING "Sanitizers for the library and its tests, as in -fsanitize=")

if(TRANSOM_SANITIZE)
  target_compile_options(transom PUBLIC -fsanitize=${TRANSOM_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(transom PUBLIC -fsanitize=${TRANSOM_SANITIZE})
  target_compile_definitions(transom PUBLIC _GLIBCXX_ASSERTIONS)

  # Fully instrumented, the unrolled SIMD routines take many minutes to compile. They keep the
  # checks of heap accesses and races.
  file(GLOB_RECURSE simd_sources
    "${PROJECT_SOURCE_DIR}/src/cpu/simd/*.cpp" "${PROJECT_SOURCE_DIR}/src/cpu/*_simd.cpp")
  string(REGEX MATCH "address|thread" simd_sanitizer "${TRANSOM_SANITIZE}")
  set(simd_options -O1 -g0 -U_GLIBCXX_ASSERTIONS
    -fno-sanitize=all -fsanitize=${simd_sanitizer} -fno-sanitize-address-use-after-scope)
  set_source_files_properties(${simd_sources} TARGET_DIRECTORY transom
    PROPERTIES COMPILE_OPTIONS "${simd_options}")
endif()

if(CMAKE_CROSSCOMPILING)
  # The installed library is the host's, so build the sources that come with it.
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(test_settings INTERFACE transom Threads::Threads)

if(TRANSOM_SANITIZE MATCHES "fuzzer")
  add_executable(transom_fuzz fuzz/plans.cpp)
  target_link_libraries(transom_fuzz PRIVATE test_settings -fsanitize=fuzzer)
  return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC test_settings GTest::gtest_main)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp fuzz/*.cpp)
if(TRANSOM_SANITIZE STREQUAL "thread")
  list(FILTER test_sources INCLUDE REGEX "/threads_test")
endif()
add_executable(transom_tests ${test_sources})
target_link_libraries(transom_tests PRIVATE test_support)
target_compile_definitions(transom_tests PRIVATE FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus")

if(TRANSOM_SANITIZE OR CMAKE_CROSSCOMPILING)
  add_test(NAME all COMMAND transom_tests --gtest_filter=-Fork*)
  return()
endif()

# The kernels' tests run once per SIMD target, and skip themselves where it cannot run.
set(kernel_tests
  "RandomWindows.*:Resample.*:Nearest.*:Linear.*:Preprocessing.*:Extremes.*:LongSums.*:Views.*:Signals.*:Logits.*")
add_test(NAME core COMMAND transom_tests --gtest_filter=-${kernel_tests})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(simd_targets avx512 avx2 sse4 portable)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets neon)
else()
  set(simd_targets portable)
endif()
foreach(target IN LISTS simd_targets)
  add_test(NAME cpu_${target} COMMAND transom_tests --gtest_filter=${kernel_tests})
  set_tests_properties(cpu_${target} PROPERTIES
    ENVIRONMENT TRANSOM_CPU_TARGET=${target} SKIP_REGULAR_EXPRESSION "PASSED  \\] 0 tests")
endforeach()

# A stand-in for a build on macOS.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_test(NAME int64_as_long_long COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/portability/check_syntax.sh"
    "${CMAKE_CXX_COMPILER}" "${highway_only}" "${CMAKE_CURRENT_BINARY_DIR}/portability")
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  include(cuda/tests.cmake)
endif()

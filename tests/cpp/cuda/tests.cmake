# The CUDA back end, tested without a GPU.
set(here "${CMAKE_CURRENT_LIST_DIR}")

add_library(cuda_samples OBJECT "${here}/samples.cpp")
target_include_directories(cuda_samples PUBLIC "${PROJECT_SOURCE_DIR}/src" "${here}")
target_link_libraries(cuda_samples PUBLIC transom GTest::gtest_main)

# The planners, and the real NVRTC.
add_executable(cuda_planner_tests "${here}/planner_test.cpp" "${here}/compile_test.cpp")
target_link_libraries(cuda_planner_tests PRIVATE cuda_samples)
add_test(NAME cuda_planners COMMAND cuda_planner_tests)

# The kernels themselves, on stand-ins for the driver and NVRTC that run device code on the host.
add_library(emulated_driver SHARED "${here}/emulator/driver.cpp" "${here}/emulator/block.cpp")
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(emulated_nvrtc SHARED "${here}/emulator/nvrtc.cpp")
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
target_compile_definitions(emulated_nvrtc PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  EMULATOR_FOLDER="${here}/emulator"
  SOURCE_FOLDER="${PROJECT_SOURCE_DIR}/src")
set_target_properties(emulated_driver emulated_nvrtc PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/emulator" CXX_VISIBILITY_PRESET default)

add_executable(cuda_kernel_tests
  "${here}/driver_test.cpp" "${here}/fitting_test.cpp" "${here}/kernel_test.cpp"
  "${here}/logits_test.cpp" "${here}/long_sums_test.cpp")
target_link_libraries(cuda_kernel_tests PRIVATE
  cuda_samples test_support -Wl,--no-as-needed emulated_driver emulated_nvrtc)
foreach(shard 0 1)
  add_test(NAME cuda_kernels_${shard} COMMAND cuda_kernel_tests)
  set_tests_properties(cuda_kernels_${shard} PROPERTIES ENVIRONMENT
    "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard};TRANSOM_CACHE_DIR=/dev/null")
endforeach()

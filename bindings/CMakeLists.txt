find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# dlpack.h comes from the apache-tvm-ffi build requirement, which is located but not imported.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.util import find_spec; print(*find_spec('tvm_ffi').submodule_search_locations)"
  OUTPUT_VARIABLE tvm_ffi_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN transom ${binding_sources})
target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(_native SYSTEM PRIVATE "${tvm_ffi_folder}/include")
target_link_libraries(_native PRIVATE transom::transom Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Hides the library's symbols, which also makes the calls between them direct.
  target_link_options(_native PRIVATE "LINKER:--exclude-libs,ALL")
elseif(APPLE AND CMAKE_CROSSCOMPILING)
  # zig's linker makes no bundles, and cannot read nanobind's list of Python's symbols.
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
  set_target_properties(_native PROPERTIES LINK_OPTIONS "LINKER:-undefined,dynamic_lookup")
endif()

install(TARGETS _native LIBRARY DESTINATION transom COMPONENT python)
if(SKBUILD_METADATA_DIR)
  include(Licenses)
endif()

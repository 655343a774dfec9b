# Copies into the wheel the licences of the libraries whose code it contains.

# Takes the library's name, and patterns for the places that its licence may be in.
function(transom_install_license library)
  file(GLOB found ${ARGN})
  if(NOT found)
    message(WARNING "The licence of ${library} was not found, so do not distribute this wheel.")
  endif()
  install(FILES ${found} DESTINATION "${SKBUILD_METADATA_DIR}/licenses/${library}" COMPONENT python)
endfunction()

# A release, Homebrew, Debian and Fedora each keep Highway's in a place of their own.
file(REAL_PATH "${HIGHWAY_INCLUDE_DIR}/hwy" highway_headers)
transom_install_license(highway "${highway_headers}/../LICENSE*" "${highway_headers}/../../LICENSE*"
  "${highway_headers}/../../share/doc/libhwy-dev/copyright"
  "${highway_headers}/../../share/licenses/highway/LICENSE*")
transom_install_license(nanobind "${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE")
# nanobind contains tsl::robin_map, whose licence is only the first comment of its headers.
file(READ "${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h" robin_map)
string(FIND "${robin_map}" "*/" end)
string(SUBSTRING "${robin_map}" 0 ${end} robin_map)
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/robin_map/LICENSE" "${robin_map}*/\n")
transom_install_license(robin_map "${CMAKE_CURRENT_BINARY_DIR}/robin_map/LICENSE")
# DLPack's header comes in apache-tvm-ffi, under the same licence.
transom_install_license(dlpack "${tvm_ffi_folder}/../apache_tvm_ffi-*.dist-info/licenses/*")

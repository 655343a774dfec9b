# Adds every source file of the CPU back end to the library, with Highway's headers.
include(Highway)

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(transom PRIVATE ${cpu_sources})

# Through a link, so that a cross build sees Highway but not the host's other headers beside it.
set(highway_only "${PROJECT_BINARY_DIR}/highway/include")
file(MAKE_DIRECTORY "${highway_only}")
file(CREATE_LINK "${HIGHWAY_INCLUDE_DIR}/hwy" "${highway_only}/hwy" SYMBOLIC)
target_include_directories(transom SYSTEM PRIVATE "${highway_only}")

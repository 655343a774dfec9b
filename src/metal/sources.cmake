# The shaders are not compiled here. They are embedded as text, for Metal's compiler.
include(Embed)
file(GLOB shader_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/kernels/*")
transom_embed(metal_sources.inc ${shader_sources})

file(GLOB_RECURSE metal_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
target_sources(transom PRIVATE ${metal_sources})

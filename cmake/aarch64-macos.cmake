# Cross-compiles for Apple silicon with zig's clang, from the `ziglang` package of ZIG_PYTHON.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG_PYTHON)
set(CMAKE_CXX_COMPILER "${ZIG_PYTHON}" -m ziglang c++ -target aarch64-macos.14.0)
set(CMAKE_CXX_ARCHIVE_CREATE "${ZIG_PYTHON} -m ziglang ar qcs --format=darwin <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
# Nothing is installed, but CMake insists on having the tool.
find_program(CMAKE_INSTALL_NAME_TOOL true)

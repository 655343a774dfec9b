#!/bin/sh
# Checks the syntax of src/core and src/cpu with the integer types of macOS (see long_long.hpp),
# and that their headers can all be included together.
# Usage: check_syntax.sh COMPILER HIGHWAY_FOLDER SCRATCH_FOLDER
set -eu
here=$(dirname "$0")
root=$here/../../..
header=$3/long_long.hpp
mkdir -p "$3"
cp "$here/long_long.hpp" "$header"

# The routines are the same text on every SIMD target, so one will do.
set -- "$1" -std=c++20 -w -DHWY_COMPILE_ONLY_EMU128 -I "$root/include" -I "$root/src" -isystem "$2"
"$@" -x c++-header "$header" -o "$header.gch"
trap 'rm "$header.gch"' EXIT
find "$root/src/core" "$root/src/cpu" -name '*.cpp' -print0 |
  xargs -0 -n 8 -P "$(getconf _NPROCESSORS_ONLN)" "$@" -include "$header" -fsyntax-only

# Two headers that define one name would link without a word, and share their templates' code.
find "$root/src/core" "$root/src/cpu" -name '*.hpp' ! -name '*-inl.hpp' -printf '#include "%p"\n' |
  "$@" -include "$header" -fsyntax-only -x c++ -

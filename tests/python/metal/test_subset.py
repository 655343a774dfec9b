"""The check of Metal's subset refuses what Metal would. The bad shaders are model-written."""

import pytest

from . import subset

SHADER = """#include <metal_stdlib>
using namespace metal;
{outside}
kernel void run(device const float* in [[buffer(0)]], device float* out [[buffer(1)]],
                constant int& size [[buffer(2)]], uint at [[thread_position_in_grid]]) {{
  threadgroup float shared[8];
  {inside}
}}
"""


def test_a_right_shader_passes():
    outside = """constant constexpr int kTwo = 2;
struct Pair { float a; float b; };
inline float sum(Pair pair, thread int& n, constant int& size) { return pair.a + n + size; }"""
    inside = "int count = kTwo; shared[0] = sum({in[at], 1.0f}, count, size); out[at] = shared[0];"
    assert subset.fault(SHADER.format(outside=outside, inside=inside)) is None


@pytest.mark.parametrize(
    ("outside", "inside", "named"),
    [
        ("inline float first(const float* p) { return *p; }", "", "no address space"),
        ("inline void bump(int& count) { ++count; }", "", "no address space"),
        ("", "const float* row = in + at; out[0] = *row;", "no address space"),
        ("", "out[0] = *(const float*)in;", "no address space"),
        ("", "out[0] = *static_cast<const float*>(in);", "no address space"),
        ("struct Row { const float* first; };", "", "no address space"),
        ("", "threadgroup float* row = out;", "error"),
        ("", "thread const float& value = in[0];", "error"),
        ("inline void set(device float* p) { *p = 0; }", "set(shared);", "error"),
        ("", "size = 3;", "error"),
        ("", "in[0] = 3;", "error"),
        ("int counter = 0;", "", "not constant"),
        ("constexpr int kSize = 4;", "", "not constant"),
        ("", "static int calls = 0; ++calls;", "static"),
        ("", "double wide = 0; out[0] = wide;", "error"),
        ("", "out[0] = 0.5 * in[0];", "double"),
        ("", "long long wide = 0; out[0] = wide;", "long long"),
        ("", "auto twice = [](float x) { return 2 * x; }; out[0] = twice(1);", "lambda"),
        ("", "if constexpr (true) out[0] = 1;", "error"),
        ("struct A { int x; }; struct B : A {};", "", "base class"),
        ("struct A { int x; int get() const { return x; } };", "", "method"),
        ("int down(int n) { return n > 0 ? down(n - 1) : 0; }", "", "recursion"),
        (
            "int b(int); int a(int n) { return b(n); } int b(int n) { return a(n); }",
            "",
            "recursion",
        ),
        ("", "goto end; end: out[0] = 1;", "goto"),
        ("", "int vertex = 0; out[vertex] = 1;", "reserved"),
        ("", "int half = 0;", "error"),
        ("", "out[0] = as_type<float>(ushort(1));", "keeps the size"),
        ("", "out[min(at, size)] = 1;", "ambiguous"),
        ("", "out[0] = simd_sum(in[0]);", "undeclared"),
        ("// é", "", "ASCII"),
        ("kernel void other(device int* far [[buffer(31)]]) {}", "", "buffers"),
    ],
)
def test_a_bad_shader_is_refused(outside, inside, named):
    assert named in (subset.fault(SHADER.format(outside=outside, inside=inside)) or "")

"""Holds a shader to Metal's address spaces and to its subset of C++, without Apple's compiler.

clang's C++ for OpenCL has the same address spaces. It also has a generic one, and some C++ that
Metal lacks, which the rules here find in the syntax tree.
"""

import json
import re
import subprocess
from pathlib import Path

SHIMS = Path(__file__).parent / "shims"
COMMAND = [
    *("clang", "-x", "clcpp", "-cl-std=clc++1.0", "-target", "spir64", "-cl-no-stdinc"),
    *("-Xclang", "-cl-ext=-cl_khr_fp64", "-fsyntax-only", "-Xclang", "-ast-dump=json"),
    *("-Werror", "-Wpre-c++17-compat", "-Wno-unknown-attributes", f"-I{SHIMS / 'subset'}", "-"),
]
FORBIDDEN = {
    "LambdaExpr": "a lambda",
    "GotoStmt": "goto",
    "CXXNewExpr": "new",
    "CXXMethodDecl": "a method, whose `this` has no address space",
    "CXXConstructorDecl": "a constructor, whose `this` has no address space",
}
RESERVED = {"vertex", "fragment", "bfloat", "main"}
MOST_BUFFERS = 31


def _nodes(node):
    if not node.get("isImplicit"):
        yield node
        for child in node.get("inner", ()):
            yield from _nodes(child)


def _fault_in(node):
    kind, type_name = node.get("kind", ""), node.get("type", {}).get("qualType", "")
    if kind in FORBIDDEN:
        return FORBIDDEN[kind]
    if node.get("bases"):
        return "a base class"
    if node.get("name") in RESERVED:
        return f"the reserved name {node['name']}"
    if re.search(r"\b(long long|double)\b", type_name):
        return f"the type {type_name}"
    if (kind.endswith("Decl") or "Explicit" in kind or "Cast" in kind) and "__generic" in type_name:
        # A struct is copied through a generic reference, which clang adds by itself.
        return None if kind == "ImplicitCastExpr" else f"{type_name}, which has no address space"
    if kind == "VarDecl" and node.get("storageClass") == "static":
        return "a static variable"
    return None


def _recurses(functions):
    calls = {
        each["name"] + each["type"]["qualType"]: {
            callee["name"] + callee["type"]["qualType"]
            for node in _nodes(each)
            if (callee := node.get("referencedDecl", {})).get("kind") == "FunctionDecl"
        }
        for each in functions
    }
    while leaves := [name for name, callees in calls.items() if not callees & calls.keys()]:
        for name in leaves:
            del calls[name]
    return bool(calls)


def fault(source):
    """Says what Metal would refuse, or gives None."""
    if not source.isascii():
        return "a character outside ASCII"
    if any(int(at) >= MOST_BUFFERS for at in re.findall(r"\[\[buffer\((\d+)\)\]\]", source)):
        return "too many buffers"
    done = subprocess.run(COMMAND, input=source, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return done.stderr
    declarations = json.loads(done.stdout)["inner"]
    for each in declarations:
        if each["kind"] == "VarDecl" and "__constant" not in each["type"]["qualType"]:
            return f"the global {each['name']}, which is not constant"
        if found := next(filter(None, map(_fault_in, _nodes(each))), None):
            return f"{found}, in {each.get('name')}"
    functions = [each for each in declarations if each["kind"] == "FunctionDecl"]
    return "recursion" if _recurses(functions) else None

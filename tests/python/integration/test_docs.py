"""The snippets of the README and the manual. Python's run, C++'s compile, and commands parse."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import transom
from transom._cli import _parser

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the C++ snippets take for granted.
CPP_NAMES = """
#include <vector>
#include <transom/transom.hpp>
using namespace transom;
void* allocate(const TensorSpec&);
void* allocate_bytes(std::size_t);
extern Context context;
extern TensorView input, output, indices, grad_output, grad_input;
extern ConstTensorView weight, bias;
extern TensorSpec logits_spec, labels_spec;
extern void *source, *logits, *labels, *loss, *gradient, *one;
extern std::vector<ConstTensorView> images;
"""


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if snippets(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pages_with("python")
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    try:
        for snippet in snippets(page, "python"):
            exec(snippet, names)
    finally:
        transom.disable()
    assert "transom" in names


@pages_with("cpp")
def test_cpp(page):
    scopes = snippets(page, "cpp")  # Each sees the names of those before it.
    source = f"{CPP_NAMES} void page() {{{'{'.join(scopes)}{'}' * len(scopes)}"
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc++", "-"]
    assert subprocess.run(command, input=source, text=True, check=False).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_commands_and_links(page):
    text = page.read_text()
    for line in re.findall(
        r"^ *transom ([a-z]+ [^=\n]*)$", "\n".join(_command_lines(page)), re.MULTILINE
    ):
        assert _parser().parse_args(shlex.split(line, comments=True)).command
    targets = (ROOT / "Makefile").read_text() + (ROOT / "tests/cpp/checks.mk").read_text()
    for target in re.findall(r"(?:`|^)make ([a-z-]+)", text, re.MULTILINE):
        assert f"\n{target}:" in targets
    for script in re.findall(r"benchmarks/\w+\.py", text):
        assert (ROOT / script).exists()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / path if path else page
        assert linked.exists()
        assert not anchor or anchor in _anchors(linked), f"{path}#{anchor}"


def _command_lines(page):
    return snippets(page, "sh") + re.findall(r"^    \S.*", page.read_text(), re.MULTILINE)


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

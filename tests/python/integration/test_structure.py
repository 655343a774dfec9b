"""Rules for the package's own source."""

import ast
import graphlib
import importlib.util
import inspect
import re
from pathlib import Path

import transom
from transom._operators import OPERATORS

PACKAGE = Path(transom.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text()
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def test_imports_form_no_circle():
    graph = {module: set(imports_of(module)) & SOURCES.keys() for module in SOURCES}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("transom._operators") < order.index("transom.functional")


def test_pytorchs_private_names_are_in_one_file():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\._(?!_)\w")
    spelling = {module for module, source in SOURCES.items() if private.search(source)}
    assert spelling == {"transom._torch.internals"}


def test_this_pytorch_has_every_private_name():
    def resolves(name):
        try:
            eval(name, vars(internals))
        except AttributeError:
            return False
        return True

    from transom._torch import internals

    names = set(re.findall(r"\b(?:torch|forward_ad)(?:\.\w+)*\._\w+", inspect.getsource(internals)))
    assert len(names) > 10
    internals.inductor(), internals.deterministic_resizes()  # These import what they name.
    assert [name for name in sorted(names) if not resolves(name)] == []


def test_each_function_has_the_parameters_of_its_record():
    assert {*OPERATORS, "interpolate_argmax", "interpolate_cross_entropy"} == {
        *transom.functional.__all__
    }
    for name, operator in OPERATORS.items():
        parameters = list(inspect.signature(getattr(transom.functional, name)).parameters)
        recorded = [each.name for each in operator.parameters if each.is_given]
        keywords = ["out"] if operator.is_product else ["channel_axis", "out"]
        assert parameters[operator.arrays :] == [*recorded, *keywords]

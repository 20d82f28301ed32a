"""Imports and includes point one way."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the bottom up. A module may import its own layer and those before it.
LAYERS = ["_core", "_jax", "_backends", "_primitives", "_ops", "compat", "_info"]
MODULES = [p for p in ROOT.glob("jaxpad/**/*.py") if not p.match("jaxpad/__*__.py")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_python(path):
    own = LAYERS.index(path.relative_to(ROOT).parts[1].removesuffix(".py"))
    for name in imports(path):
        package, _, rest = name.partition(".")
        assert not name.startswith("jax._src")
        if package == "jaxpad":  # the package itself stands above the operations
            layer = LAYERS.index(rest.partition(".")[0] or "compat")
            assert layer <= own, name


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [("core", set()), ("ffi", {"core"}), ("cpu", {"core", "ffi"}), ("cuda", {"core", "ffi"})],
)
def test_cpp(folder, allowed):
    sources = [p for p in ROOT.glob(f"cpp/{folder}/**/*") if p.suffix in (".h", ".cc", ".cu")]
    text = "".join(path.read_text("utf-8") for path in sources)
    included = set(re.findall(r'#include "(core|ffi|cpu|cuda)/', text))
    assert included - {folder} == allowed

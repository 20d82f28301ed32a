"""Runs the examples in the docstrings, and the Python snippets in the README and the manual."""

import doctest
import re
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from checks import jaxpad_modules

import jaxpad

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^( *)```(?:python|pycon|py)\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if SNIPPET.search(page.read_text("utf-8"))
]
DOCSTRINGS = [
    docstring
    for module in jaxpad_modules()
    for docstring in doctest.DocTestFinder().find(
        module, globs={"jax": jax, "jnp": jnp, "jaxpad": jaxpad}
    )
    if docstring.examples
]


def run_session(session):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, _ = runner.run(session, out=report.append, clear_globs=False)
    assert not failed, "".join(report)


def run_page(page):
    """A page's snippets share their names. One with prompts must print what it shows."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for match in SNIPPET.finditer(text):
        code, line = textwrap.dedent(match[2]), text.count("\n", 0, match.start(2))
        session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
        if session.examples:
            run_session(session)
            names = session.globs
        else:
            exec(compile("\n" * line + code, page, "exec"), names)


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_docstring(docstring):
    run_session(docstring)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    run_page(page)


def test_the_examples_are_found():
    assert ROOT / "docs" / "guide.md" in PAGES
    exemplified = {docstring.name.rpartition(".")[2] for docstring in DOCSTRINGS}
    assert set(jaxpad.__all__) - exemplified <= {"default_implementation", "info"}


@pytest.mark.parametrize("last", [">>> b\n3", "assert b == 3"])
def test_a_wrong_snippet_fails_its_page(tmp_path, last):
    page = tmp_path / "page.md"
    page.write_text("".join(f"```python\n{code}\n```\n" for code in ["a = 1", ">>> b = a", last]))
    with pytest.raises(AssertionError):
        run_page(page)

import ast
import sys

import pytest

from bench.plugins.code import StableFStrings, code_of
from tests.support import ROOT


@pytest.mark.parametrize(
    ("source", "as_in_3_11"),
    [
        ('f"{a!r:>{width}} {{b}}\\n"', "f'{a!r:>{width}} {{b}}\\n'"),
        ("f\"{row['key']}\"", "f\"{row['key']}\""),
        ('f"it\'s {a}"', 'f"it\'s {a}"'),
        ('f\'"{row["key"]}" said\'', "f'''\"{row['key']}\" said'''"),
    ],
)
def test_an_f_string_is_written_alike_by_every_version_of_python(source, as_in_3_11):
    assert code_of(f"x = {source}") == f"x = {as_in_3_11}"
    assert ast.unparse(StableFStrings().visit(ast.parse(source))) == as_in_3_11


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="it compares with Python 3.11's own output")
def test_that_is_how_python_3_11_writes_all_of_ours():
    for path in (ROOT / "bench").rglob("*.py"):
        assert ast.unparse(StableFStrings().visit(ast.parse(path.read_text()))) == ast.unparse(
            ast.parse(path.read_text())
        )

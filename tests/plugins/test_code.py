from pathlib import Path

import pytest

from bench.plugins.code import code_of
from bench.plugins.objects import code_hash


def test_code_is_written_alike_by_every_version_of_python():
    assert code_of('def f(): return f"{0}é"') == (
        "Module(body=[FunctionDef(name='f',args=arguments(),body=[Return(value=JoinedStr(values=["
        "FormattedValue(value=Constant(value=0),conversion=-1),Constant(value='\\xe9')]))])])"
    )


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("ranges = {!r}", False),
        ("ranges: ClassVar[str] = {!r}", False),
        ("ranges: str = {!r}", True),
        ("ranges = {!r}; f = lambda self: self.ranges", True),
        ("name = {!r}", True),
    ],
)
def test_ranges_count_only_as_a_parameter_or_if_the_code_reads_them(body, counts):
    assert (code_of(f"class A: {body.format('a')}") != code_of(f"class A: {body.format('b')}")) == counts


MODEL = """
WIDTH, log = 8, [0]
def layer(): return 1
class Net:
    "A net."
    depth, ranges = 2, "p=linear(0, 1)"
    def forward(self):
        return layer() * WIDTH, log  # why
make = lambda: Net()
"""


def hash_of(text, name):
    (path := Path(name).resolve()).write_text(text)
    exec(compile(text, path, "exec"), module := {"__name__": "mine"})
    return code_hash(module["make"])


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *(("8", "9", True), ("return 1", "return 3", True), ("= 2", "= 3", True), (") * W", ") + W", True)),
        *(("why", "how", False), ("A net", "Ours", False), ("linear", "log", False), ("[0]", "[0, 1]", False)),
    ],
)
def test_an_objects_hash_follows_its_code_and_the_settings_that_it_reads(old, new, counts):
    assert (hash_of(MODEL, "a.py") != hash_of(MODEL.replace(old, new), "b.py")) == counts


@pytest.mark.parametrize(
    "member",
    [
        "@staticmethod\n    def size(): return 1",
        "@classmethod\n    def size(cls): return 1",
        "@property\n    def size(self): return 1",
        "@functools.cached_property\n    def size(self): return 1",
        "@functools.cache\n    def size(self): return 1",
        "size = functools.partialmethod(max, 1)",
        "size = functools.partial(max, 1)",
        "sizes = (8, 1)",
        "sizes = frozenset([8, 1])",
        "sizes = {'hidden': 1}",
        "_SIZE = 1",
        "class Layer: size = 1",
    ],
)
def test_every_kind_of_method_and_constant_counts_in_the_hash_of_a_class(member):
    text = f"import functools\nclass make:\n    {member}\n"
    assert hash_of(text, "a.py") == hash_of(text, "b.py")
    assert hash_of(text, "a.py") != hash_of(text.replace("1", "2"), "c.py")


@pytest.mark.parametrize("module", ["torch_models", "torchy.nets", "dataclasses_of_mine"])
def test_a_users_module_is_hashed_even_if_its_name_starts_like_a_librarys(module):
    text = f"__name__ = {module!r}\ndef make(): return 1\n"
    assert hash_of(text, "a.py") != hash_of(text.replace("1", "2"), "b.py")

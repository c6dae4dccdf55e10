"""Imports go one way."""

import ast
import subprocess
import sys

from tests.support import ROOT

ORDER = [
    *("sheets", "data", "models", "training", "attacks", "plugins", "checks", "results", "report"),
    *("protocol", "running", "tuning", "assessing", "deploying", "cli"),
]


def imported(path):
    """The folders of `bench` that the file imports, also inside functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                top, *below = ".".join(filter(None, [getattr(node, "module", ""), alias.name])).split(".")
                assert top != "defenses", f"{path} imports a defense"
                if top == "bench":
                    assert below and list((ROOT / "bench").glob(f"{below[0]}*")), f"{path} imports the public API"
                    yield from set(below[:1]) & set(ORDER)


def test_a_folder_imports_only_those_before_it():
    for path in (ROOT / "bench").rglob("*.py"):
        folder = path.relative_to(ROOT / "bench").parts[0]
        allowed = [] if folder == path.name else ORDER[: ORDER.index(folder) + 1]
        assert set(imported(path)) <= set(allowed), path


def test_merge_and_report_run_without_torch(tmp_path):
    code = """if True:
        import sys
        from bench.cli.commands import app
        app(["merge", "tests/release/399499e/board", "--out", sys.argv[1]], standalone_mode=False)
        app(["report", sys.argv[1]], standalone_mode=False)
        sys.exit("torch" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "merged"], cwd=ROOT).returncode == 0
    assert (tmp_path / "merged" / "report.html").exists()

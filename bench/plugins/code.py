"""What Leakboard reads from Python source text: the code that can change a result, and the modules that it imports."""

import ast
from collections.abc import Iterator


def code_of(text: bytes | str) -> str:
    """Reduce source text to the part that can change a result.

    Comments, docstrings and layout are left out. So is a class's `ranges`, which only `leakboard tune` uses, unless
    the code itself reads it. Stored records and trained models hold hashes of this form, so it must never change.

    Args:
        text: The content of a Python file.

    Returns:
        Its syntax tree as text, which is the same for every version of Python.

    Raises:
        SyntaxError: If the text is not Python.
    """
    tree = ast.parse(text)
    reads_ranges = any(isinstance(node, ast.Attribute) and node.attr == "ranges" for node in ast.walk(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        if isinstance(node, ast.ClassDef) and not reads_ranges:
            node.body = [statement for statement in node.body if not _sets_ranges(statement)]
    return _dump(tree)


def _sets_ranges(statement: ast.stmt) -> bool:
    """Return whether a statement in a class sets `ranges` as a class attribute, and not as a parameter."""
    match statement:
        case ast.Assign([ast.Name("ranges")], ast.Constant(str())):
            return True
        case ast.AnnAssign(ast.Name("ranges"), annotation, ast.Constant(str())):
            return "ClassVar" in ast.unparse(annotation)
    return False


def _dump(node: object) -> str:
    """Write a tree as `ast.dump` does, but without empty fields, of which each version of Python adds some."""
    if isinstance(node, ast.AST):
        fields = [f"{name}={_dump(value)}" for name, value in ast.iter_fields(node) if value not in (None, [])]
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(_dump(item) for item in node)}]"
    return ascii(node)


def imported_modules(tree: ast.AST, package: str) -> Iterator[str]:
    """List every module that running a file might import, including from inside its functions.

    Args:
        tree: The file's syntax tree.
        package: The package that holds the file, or "" if there is none.

    Yields:
        Absolute dotted names. `from a.b import c` gives `a`, `a.b` and `a.b.c`, although `c` need not be a module.
    """
    package_parts = package.split(".") if package else []
    dotted_names = [package_parts]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            dotted_names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            # One leading dot means the file's own package, and each further dot goes up by one.
            parent = package_parts[: len(package_parts) + 1 - node.level] if node.level else []
            if node.module:
                parent = parent + node.module.split(".")
            dotted_names += [[*parent, alias.name] for alias in node.names]
    for parts in dotted_names:
        for length in range(1, len(parts) + 1):
            yield ".".join(parts[:length])

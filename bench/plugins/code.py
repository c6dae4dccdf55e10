"""Source code in a form that is the same for every version of Python."""

import ast
import sys


class StableFStrings(ast.NodeTransformer):
    """Writes f-strings as Python 3.11 does. Later versions choose their quotes in other ways."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts, quotes = [self._body(part) for part in node.values], ["'", '"', '"""', "'''"]
        for part in parts:
            quotes = sorted((quote for quote in quotes if quote not in part), key=lambda quote: part.endswith(quote[0]))
        quote = next(iter(quotes), "'")
        return ast.Name(f"f{quote}{''.join(parts)}{quote}")

    def _body(self, node: ast.expr) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._body, node.values))
        if isinstance(node, ast.FormattedValue):
            field = ast.unparse(ast.FormattedValue(self.visit(node.value), node.conversion, None))
            return f"{field[:-1]}:{self._body(node.format_spec)}}}" if node.format_spec else field
        assert isinstance(node, ast.Constant)
        text = str(node.value).replace("{", "{{").replace("}", "}}")
        return "".join(c if c.isprintable() and c != "\\" else c.encode("unicode_escape").decode() for c in text)


def code_of(text: bytes | str) -> str:
    """The source without comments, docstrings and layout, none of which changes a result."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree if sys.version_info < (3, 12) else StableFStrings().visit(tree))

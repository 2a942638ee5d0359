"""Where within a cell the project's modules are checked for changes."""

import ast


class RefreshAfterWrites(ast.NodeTransformer):
    """Has a cell that edits a module and then uses it run the new code too."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            return node
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, [])
            writes = list(map(_may_write, statements)) if len(statements) > 1 else []
            for at in range(len(writes) - 1, 0, -1):
                if writes[at - 1] and not writes[at]:
                    call = ast.parse("get_ipython().refresh()").body[0]
                    for part in ast.walk(call):
                        ast.copy_location(part, statements[at])
                    statements.insert(at, call)
        return super().generic_visit(node)


def _may_write(statement: ast.stmt) -> bool:
    """Only calls that are slow anyway count, since the check may land in a loop."""
    for node in ast.walk(statement):
        match node:
            case ast.Await(value=ast.Call(func=ast.Name(id="edit" | "write"))):
                return True
            case ast.Await(value=ast.Call(func=ast.Attribute(attr="merge" | "rename"))):
                return True
            case ast.Call(func=ast.Attribute(attr="system", value=ast.Call())):  # `!command`
                return True
    return False

"""From a term's text to a syntax tree. Python parses it; nothing ever runs it as Python."""

import ast
import re

from fitby.errors import FitbyError, quote, unknown

MOST_CHARACTERS = 10_000
MOST_DEPTH = 100

FUNCTIONS = ("log", "log1p", "exp", "sqrt", "abs")

_TOKEN = re.compile(
    r"""\s*(?:
        `(?P<quoted>[^`]*)`
      | (?P<text>'[^']*'|"[^"]*")
      | (?P<keep>(?:and|or|not|in)\b(?![\w.])
               | (?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?
               | \*\*|[=!<>]=|[-+*/<>()\[\],])
      | (?P<name>[^\W\d][\w.]*)
    )""",
    re.VERBOSE,
)
_TRUTHS = {"True": True, "true": True, "False": False, "false": False}
_HINTS = {"=": "==", "&": "and", "|": "or", "!": "not", "~": "not", "^": "**"}

_OPERATORS = (
    ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow,
    ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE,
)  # fmt: skip


def parse(text: str) -> ast.expr:
    """A tree of Name, Constant, Call, UnaryOp, BinOp, BoolOp and two-sided Compare nodes.

    `in` has a List on its right, and `not in` becomes `not` around an `in`.
    """
    if len(text) > MOST_CHARACTERS:
        raise FitbyError(f"it is longer than {MOST_CHARACTERS:,} characters")
    source, leaves = _hide_leaves(text.strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise FitbyError(_explained(error, text)) from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    return _checked(tree, leaves, MOST_DEPTH)


def column_names(tree: ast.expr) -> list[str]:
    functions = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in functions)
    return list(dict.fromkeys(names))


def _explained(error: SyntaxError, text: str) -> str:
    if re.search(r"(?<!['\"\d])\d{4}-\d\d-\d\d", text):
        return "put a date in quotes, as in day > '2024-01-31'"
    if re.search(r"\b(AND|OR|NOT|IN)\b", text):
        return "write and, or, not and in in lower case"
    if re.search(r"(?i)\bis\b", text):
        return "there is no test for null; to leave out a column's nulls, write k == k"
    return "a number cannot start with 0" if "octal" in error.msg else error.msg.partition(". ")[0]


def _too_deep() -> FitbyError:
    return FitbyError(f"it is nested more than {MOST_DEPTH} deep")


def _hide_leaves(text: str) -> tuple[str, dict[str, ast.expr]]:
    """Swap names and text for placeholders, so that a column may be called `yield` or `µ`."""
    words: list[str] = []
    leaves: dict[str, ast.expr] = {}
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise _unexpected(text[position:].lstrip()[0])
        position = token.end()
        if token["keep"]:
            words.append(token["keep"])
            continue
        words.append(f"_{len(leaves)}")
        if token["text"]:
            leaves[words[-1]] = ast.Constant(token["text"][1:-1])
        elif token["name"] in _TRUTHS:
            leaves[words[-1]] = ast.Constant(_TRUTHS[token["name"]])
        else:
            leaves[words[-1]] = ast.Name(token["name"] or token["quoted"], ast.Load())
    return " ".join(words), leaves


def _unexpected(character: str) -> FitbyError:
    if character in "'\"`":
        return FitbyError(f"a {character} is never closed")
    if character == "%":
        return FitbyError("terms have no % operator")
    mend = f"write {_HINTS[character]}" if character in _HINTS else "put odd names in `backticks`"
    return FitbyError(f"unexpected {quote(character)}; {mend}")


def _checked(node: ast.expr, leaves: dict[str, ast.expr], depth: int) -> ast.expr:
    if depth == 0:
        raise _too_deep()

    def below(child: ast.expr) -> ast.expr:
        return _checked(child, leaves, depth - 1)

    match node:
        case ast.Name(placeholder):
            return leaves[placeholder]
        case ast.Constant():
            return node
        case ast.UnaryOp(operator, operand):
            return _signed(operator, below(operand))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return ast.BinOp(below(left), operator, below(right))
        case ast.BoolOp(operator, operands):
            return ast.BoolOp(operator, [below(operand) for operand in operands])
        case ast.Call(ast.Name() as callee, arguments, []):
            return _call(below(callee), [below(argument) for argument in arguments])
        case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [members]):
            listed = members.elts if isinstance(members, ast.List | ast.Tuple) else [members]
            return _membership(below(left), operator, [below(member) for member in listed])
        case ast.Compare(left, operators, others) if all(
            isinstance(o, _OPERATORS) for o in operators
        ):
            return _chain([below(side) for side in (left, *others)], operators)
    raise FitbyError("only + - * / **, comparisons, and, or, not, in and functions are allowed")


def _signed(operator: ast.unaryop, operand: ast.expr) -> ast.expr:
    match operator, operand:
        case ast.USub(), ast.Constant(int(number) | float(number)):
            return ast.Constant(-number)
    return ast.UnaryOp(operator, operand)


def _call(callee: ast.expr, arguments: list[ast.expr]) -> ast.expr:
    name = ast.unparse(callee)
    if name not in FUNCTIONS:
        raise unknown("function", name, FUNCTIONS)
    if len(arguments) != 1:
        raise FitbyError(f"{name} takes one argument")
    return ast.Call(callee, arguments, [])


def _membership(item: ast.expr, operator: ast.cmpop, members: list[ast.expr]) -> ast.expr:
    if not all(isinstance(member, ast.Constant) for member in members):
        raise FitbyError("in takes a list of numbers or of quoted text, as in x in [1, 2]")
    test = ast.Compare(item, [ast.In()], [ast.List(members, ast.Load())])
    return ast.UnaryOp(ast.Not(), test) if isinstance(operator, ast.NotIn) else test


def _chain(sides: list[ast.expr], operators: list[ast.cmpop]) -> ast.expr:
    # A middle side is evaluated twice, so chains within chains would take exponential time.
    if any(isinstance(node, ast.Compare) for side in sides[1:-1] for node in ast.walk(side)):
        raise FitbyError("a comparison cannot stand in the middle of a chain of comparisons")
    tests: list[ast.expr] = [
        ast.Compare(left, [operator], [right])
        for left, operator, right in zip(sides, operators, sides[1:], strict=False)
    ]
    return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)

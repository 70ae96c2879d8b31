"""The value of a syntax tree over a batch of rows."""

import ast
import functools
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from fitby.columns import buffers
from fitby.columns.times import Clock
from fitby.columns.values import is_exact
from fitby.terms import operations
from fitby.terms.operations import Operand, as_float, as_truth, calculate, compare, literal

Columns = Callable[[str], pa.Array]

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


def evaluate(node: ast.expr, columns: Columns, clock: Clock) -> Operand:
    """Null where an operand is missing, and NaN or infinite where there is no finite value."""

    def value(child: ast.expr) -> Operand:
        return evaluate(child, columns, clock)

    def compared(child: ast.expr) -> Operand:
        """Nothing is true or false of an undefined value, such as log(-1)."""
        own = value(child)
        return (
            own if isinstance(child, ast.Name) or isinstance(own, pa.Scalar) else _nan_as_null(own)
        )

    match node:
        case ast.Name(name):
            return _nan_as_null(buffers.plain(columns(name)))
        case ast.Constant(constant):
            return literal(constant)
        case ast.Compare(ast.Name(name), _, [ast.Constant() | ast.List()]) if _is_coded(
            columns(name)
        ):
            entries = columns(name).dictionary
            return evaluate(node, lambda _: entries, clock).take(columns(name).indices)
        case ast.Compare(item, [ast.In()], [ast.List(members)]):
            return operations.is_member(compared(item), [value(each) for each in members], clock)
        case ast.Compare(left, [comparison], [right]):
            return compare(_COMPARISONS[type(comparison)], compared(left), compared(right), clock)
        case ast.BinOp(left, operator, right):
            return calculate(_ARITHMETIC[type(operator)], value(left), value(right), clock)
        case ast.BoolOp(connective, operands):
            join = pc.and_kleene if isinstance(connective, ast.And) else pc.or_kleene
            return functools.reduce(join, (as_truth(value(operand)) for operand in operands))
        case ast.UnaryOp(ast.Not(), operand):
            return pc.invert(as_truth(value(operand)))
        case ast.UnaryOp(sign, operand):
            factor = literal(-1 if isinstance(sign, ast.USub) else 1)
            return calculate("multiply", factor, value(operand), clock)
        case ast.Call(ast.Name(function), [argument]):
            return _call(function, value(argument), clock)
    raise AssertionError(f"the parser let through {ast.dump(node)}")


def _is_coded(column: pa.Array) -> bool:
    """Whether comparing a dictionary's entries is less work than comparing the rows."""
    return bool(pa.types.is_dictionary(column.type)) and len(column.dictionary) <= len(column)


def _nan_as_null(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    values = buffers.stored(column)
    missing = values != values
    if not missing.any():
        return column
    nulls = buffers.nulls(column)
    return buffers.wrap(values, column.type, missing if nulls is None else missing | nulls)


def _call(function: str, argument: Operand, clock: Clock) -> Operand:
    if function == "abs" and is_exact(argument.type):
        sign = pc.if_else(compare("less", argument, literal(0), clock), -1, 1)
        return calculate("multiply", sign, argument, clock)
    return pc.call_function("ln" if function == "log" else function, [as_float(argument, clock)])

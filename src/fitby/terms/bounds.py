"""Which parts of the data a condition rules out, judged by their least and greatest values."""

import ast
import functools
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fitby.columns.times import Clock
from fitby.terms.evaluate import evaluate
from fitby.terms.operations import Operand
from fitby.terms.parse import column_names

# For each column, the least and the greatest value in each part; null where not known.
# The same array twice says that the column is constant within each part.
Bounds = Mapping[str, tuple[pa.Array, pa.Array]]

_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.Eq}


def constants(names: list[str], bounds: Bounds) -> dict[str, pa.Array] | None:
    """The columns' value in each part, if each has only one."""
    if all(name in bounds and bounds[name][0] is bounds[name][1] for name in names):
        return {name: bounds[name][0] for name in names}
    return None


def may_hold(node: ast.expr, bounds: Bounds, clock: Clock) -> Operand:
    """False for the parts in which no row can meet the condition."""

    def test(name: str, side: int, comparison: ast.cmpop, constant: ast.expr) -> Operand:
        tree = ast.Compare(ast.Name(name, ast.Load()), [comparison], [constant])
        return evaluate(tree, lambda _: bounds[name][side], clock).fill_null(True)

    def spans(name: str, constant: ast.expr) -> Operand:
        return pc.and_(test(name, 0, ast.LtE(), constant), test(name, 1, ast.GtE(), constant))

    if (known := constants(column_names(node), bounds)) is not None:
        return pc.fill_null(evaluate(node, known.__getitem__, clock).cast(pa.bool_()), False)
    match node:
        case ast.BoolOp(connective, operands):
            join = pc.and_ if isinstance(connective, ast.And) else pc.or_
            return functools.reduce(join, (may_hold(each, bounds, clock) for each in operands))
        case ast.Compare(ast.Constant() as left, [op], [ast.Name() as right]) if (
            type(op) in _MIRRORED
        ):
            return may_hold(ast.Compare(right, [_MIRRORED[type(op)]()], [left]), bounds, clock)
        case ast.Compare(ast.Name(name), [op], [right]) if name in bounds:
            match op, right:
                case ast.Lt() | ast.LtE(), ast.Constant():
                    return test(name, 0, op, right)
                case ast.Gt() | ast.GtE(), ast.Constant():
                    return test(name, 1, op, right)
                case ast.Eq(), ast.Constant():
                    return spans(name, right)
                case ast.In(), ast.List(members) if members:
                    return functools.reduce(pc.or_, (spans(name, each) for each in members))
    return pa.scalar(True)

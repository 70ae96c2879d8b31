"""How far apart a term's values can lie through the rounding of its columns alone."""

import ast

import numpy as np
import pyarrow as pa

from fitby.columns import buffers
from fitby_kernels.protocol import Rounding

_DOUBLE = float(np.finfo(np.float64).eps)


def of_type(kind: pa.DataType) -> Rounding:
    kind = buffers.plain_type(kind)
    floating = pa.types.is_floating(kind)
    return Rounding(float(np.finfo(buffers.storage_dtype(kind)).eps) if floating else 0.0)


def of_logarithm(argument: Rounding) -> Rounding:
    return Rounding(_DOUBLE, argument.epsilon)


def of_tree(node: ast.expr, schema: pa.Schema) -> Rounding:
    """For a term whose result is a float."""
    match node:
        case ast.Name(name):
            return of_type(schema.field(name).type)
        case ast.Call(ast.Name("log"), [argument]):
            return of_logarithm(of_tree(argument, schema))
        case ast.UnaryOp(_, operand) | ast.Call(ast.Name("abs"), [operand]):
            return of_tree(operand, schema)
        case ast.Call(ast.Name("sqrt" | "log1p"), [operand]):
            return Rounding(max(_DOUBLE, of_tree(operand, schema).epsilon))
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return Rounding(_DOUBLE, sum(of_tree(side, schema).absolute for side in (left, right)))
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            a, b = of_tree(left, schema), of_tree(right, schema)
            absolute = a.absolute * _factor(right, inverted=isinstance(operator, ast.Div))
            if isinstance(operator, ast.Mult):
                absolute += b.absolute * _factor(left, inverted=False)
            return Rounding(max(_DOUBLE, a.epsilon, b.epsilon), absolute)
    return Rounding(_DOUBLE)


def _factor(node: ast.expr, *, inverted: bool) -> float:
    """How much a literal magnifies what it multiplies or divides; 0 for anything else."""
    match node:
        case ast.Constant(int(number) | float(number)) if 1e-300 < abs(number) < 1e300:
            return 1 / abs(number) if inverted else abs(number)
    return 0.0

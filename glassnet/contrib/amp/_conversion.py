"""Converts a trained float32 model, in whichever form, for inference in mixed precision."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.context import _Spec, gpu
from glassnet.contrib._blocks import block_of, model_of
from glassnet.gluon import HybridBlock, SymbolBlock
from glassnet.graph.network.dtype_inference import declared_dtype
from glassnet.graph.network.rewrites import mixed_precision
from glassnet.module import BucketingModule
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol
from glassnet.symbol._passes import Model, Parameters

from .lists import Conditions, Names, policy

_GPU = gpu(0)


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    data_names: Collection[str] | None = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """`sym` with `amp_cast` nodes. Save it with `remove_amp_cast=False`, or they are left out.

    Args:
        target_dtype: float16 or bfloat16. The inputs and the outputs keep their dtypes.
        target_dtype_ops, fp32_ops, conditional_fp32_ops: replace `list_lp16_ops` and its like.
        excluded_sym_names: nodes that stay in float32.
        data_names: the variables that are no parameters. By default, those that declare no dtype.
        cast_optional_params: parameters that are only read in `target_dtype` get that dtype.
    """
    if not isinstance(sym, Symbol):
        raise ArgumentError(f"a Symbol is needed, not {type(sym).__name__}")
    if isinstance(excluded_sym_names, str):
        raise ArgumentError(f"excluded_sym_names must be a list, not {excluded_sym_names!r}")
    network = sym._network()
    if data_names is None:
        data_names = [
            name for name, node in network.variables.items() if "__dtype__" not in node.attrs
        ]
    narrowable = network.variables.keys() - data_names if cast_optional_params else ()
    rules = policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    return type(sym)(mixed_precision.convert(network, rules, excluded_sym_names or (), narrowable))


def convert_model(
    sym: Symbol,
    arg_params: Parameters,
    aux_params: Parameters,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> Model:
    """`convert_symbol`, and the parameters in the dtypes that its result declares."""
    data_names = [name for name in sym.list_inputs() if name not in {**arg_params, **aux_params}]
    result = convert_symbol(
        sym, target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names,
        data_names, cast_optional_params,
    )  # fmt: skip
    dtypes = {name: declared_dtype(node) for name, node in result._network().variables.items()}

    def converted(values: Parameters) -> dict[str, NDArray]:
        return {
            name: value if dtypes.get(name) is None else value.astype(dtypes[name], copy=False)
            for name, value in values.items()
        }

    return result, converted(arg_params), converted(aux_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    ctx: _Spec = _GPU,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """`convert_model` for the graph that a hybridized block ran last, as a block on `ctx`."""
    inputs, model = model_of(block)
    symbol, args, aux = convert_model(
        *model, target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names,
        cast_optional_params,
    )  # fmt: skip
    return block_of(symbol, inputs, args | aux, ctx)


def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> BucketingModule:
    """An unbound module that applies `convert_model` to the symbol of every bucket."""
    if not (isinstance(bucketing_mod, BucketingModule) and bucketing_mod.params_initialized):
        raise ArgumentError("a BucketingModule with initialized parameters is needed")
    parameters, default = bucketing_mod.get_params(), bucketing_mod._default

    def converted(symbol: Symbol) -> Model:
        return convert_model(
            symbol, *parameters, target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops,
            excluded_sym_names, cast_optional_params,
        )  # fmt: skip

    def generate(key: Any) -> Any:
        symbol, *names = bucketing_mod._call_sym_gen(key)
        return converted(symbol)[0], *names

    _, args, aux = converted(default._symbol)
    return BucketingModule.load_dict(
        None, generate, bucketing_mod._default_bucket_key, args, aux, logger=bucketing_mod.logger,
        context=default._context, work_load_list=default._work_load_list,
        fixed_param_names=default._fixed_param_names, state_names=default._state_names,
    )  # fmt: skip

"""Blocks: trees of layers, with their parameters and hooks."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from glassnet import ndarray
from glassnet._formats import files
from glassnet.context import _Spec

from . import _loading, _model_files, _naming, _summary
from .parameter import _UNIFORM, Parameter, ParameterDict
from .utils import HookHandle, _indent

_Self = TypeVar("_Self", bound="Block")


class Block:
    """A layer or a model. A subclass defines `forward`.

    Blocks and parameters that are assigned to its attributes become its own.

    Args:
        prefix: starts the names of its parameters. By default it is its class's name and a number.
        params: the parameters of another block, which this one is to share.
    """

    _only_chains = False
    """Whether it does nothing but call its children, and so has no row in a summary."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _naming.place(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = _naming.NameScope(self._prefix, self._params, self._empty_prefix)
        self._children: dict[str, Any] = {}
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: dict[int, Callable[..., Any]] = {}
        self._forward_pre_hooks: dict[int, Callable[..., Any]] = {}

    def __repr__(self) -> str:
        lines = (f"  ({key}): {_indent(repr(child), 2)}" for key, child in self._children.items())
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(lines))

    def __setattr__(self, name: str, value: Any) -> None:
        before = vars(self).get(name)
        for kind in (Block, Parameter):
            if isinstance(before, kind) and not isinstance(value, kind):
                raise TypeError(f"{name} is a {kind.__name__}, and cannot become {value!r}")
            if isinstance(value, kind) and "_children" not in vars(self):
                raise AttributeError(f"call super().__init__() before assigning {name}")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._reg_params[name] = value
        super().__setattr__(name, value)

    def _alias(self) -> str:
        """What automatic prefixes start with."""
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without those of its children."""
        return self._params

    def name_scope(self) -> _naming.NameScope:
        """A `with` block in which new blocks get names that start with this one's prefix."""
        return self._scope

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Adopt a block that is not assigned to an attribute."""
        self._children[str(len(self._children)) if name is None else name] = block

    def _walk(self, path: str = "") -> Iterator[tuple[str, Block]]:
        """Itself and all that is inside it, parents first, each with its path of attributes."""
        yield path, self
        for name, child in self._children.items():
            yield from child._walk(f"{path}{name}.")

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its parameters and its children's: all, or those whose names start with a pattern."""
        self._warn_of_strays()
        found, matches = ParameterDict(self._params.prefix), re.compile(select or "").match
        own = set(self.params.values())
        assigned = {each.name: each for each in self._reg_params.values() if each not in own}
        for table in (self.params, assigned):
            found.update({name: each for name, each in table.items() if matches(name)})
        for child in self._children.values():
            found.update(child.collect_params(select))
        return found

    def _warn_of_strays(self) -> None:
        children = set(map(id, self._children.values()))
        for name, value in vars(self).items():
            if isinstance(value, (list, tuple, dict)) and not children >= set(_block_ids(value)):
                warnings.warn(
                    f"{type(self).__name__}.{name} holds blocks that are not registered, so their "
                    "parameters are left out; use a Sequential, or register_child",
                    stacklevel=3,
                )

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attributes, which do not depend on any prefix."""
        start = f"{prefix}." if prefix else ""
        found = {start + name: each for name, each in self._reg_params.items()}
        for name, child in self._children.items():
            found.update(child._collect_params_with_prefix(start + name))
        return found

    def save_parameters(self, filename: files.FileName, deduplicate: bool = False) -> None:
        """Save the parameters by their paths. With `deduplicate`, a shared one is saved once."""
        named = self._collect_params_with_prefix()
        if deduplicate:
            named = {name: each for each, name in {p: n for n, p in named.items()}.items()}
        ndarray.save(filename, {name: each._reduce() for name, each in named.items()})

    def load_parameters(
        self,
        filename: files.FileName,
        ctx: _Spec = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load what `save_parameters`, `save_params` or `export` saved: all of it, or nothing.

        With `cast_dtype`, dtypes may differ, and the `current` or the `saved` one is kept.
        """
        arrays, named = _loading.read(filename), self._collect_params_with_prefix()
        if not any("." in name for name in arrays) and not arrays.keys() >= named.keys() != set():
            named = dict(self.collect_params().items())
            arrays = {_loading.bare(name): array for name, array in arrays.items()}
            if named.keys().isdisjoint(arrays):
                arrays = {self.prefix + name: array for name, array in arrays.items()}
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        _loading.assign(named, arrays, filename, ctx, *options)

    def save_params(self, filename: files.FileName) -> None:
        """The older form of `save_parameters`, which saves by name without this block's prefix."""
        warnings.warn("save_params is deprecated; use save_parameters", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self,
        filename: files.FileName,
        ctx: _Spec = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """The older name of `load_parameters`."""
        warnings.warn("load_params is deprecated; use load_parameters", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: files.FileName) -> None:
        """Write the tree of blocks to `prefix-model.json`, and `prefix-model.params`."""
        _model_files.save(self, prefix)

    def load(self, prefix: files.FileName) -> None:
        """Take the parameters, and which blocks are hybridized, from the files of `save`.

        The model must be built as the saved one was: its own code is run, not the saved graphs.
        """
        _model_files.load(self, prefix)

    def _description(self) -> dict[str, Any]:
        """What `save` says of this block itself."""
        children = {child.name: key for key, child in self._children.items()}
        return {"orig_name": self.name, "children": children}

    def _restore(self, description: dict[str, Any]) -> None:
        """The inverse of `_description`."""

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Have `hook(block, inputs)` called before each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Have `hook(block, inputs, output)` called after each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """Have hybridized blocks call `callback(name, operator, array)` for operators' outputs.

        With `monitor_all` it hears of their inputs too.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def apply(self: _Self, fn: Callable[[Block], Any]) -> _Self:
        """Call `fn` on every block inside this one, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def initialize(
        self,
        init: Any = _UNIFORM,
        ctx: _Spec = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialize all parameters, with `init` for those without an initializer."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile the HybridBlocks inside this one, or with `active=False` run them eagerly."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters, so that the block takes inputs of this dtype."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in dict.fromkeys([*self.params.values(), *self._reg_params.values()]):
            parameter.cast(dtype)

    def __call__(self, *args: Any) -> Any:
        """`forward`, with the hooks."""
        for hook in tuple(self._forward_pre_hooks.values()) if self._forward_pre_hooks else ():
            hook(self, args)
        output = self.forward(*args)
        for hook in tuple(self._forward_hooks.values()) if self._forward_hooks else ():
            hook(self, args, output)
        return output

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def summary(self, *inputs: Any) -> None:
        """Run on `inputs`, and print each layer's output shapes and number of parameters."""
        print(_summary.table(self, inputs))


def _block_ids(value: Any) -> Iterator[int]:
    if isinstance(value, Block):
        yield id(value)
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _block_ids(each)

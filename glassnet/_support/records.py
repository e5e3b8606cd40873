"""Immutable values with named fields, such as primitives and the descriptions of kernels.

A frozen dataclass compiles six methods when it is defined, which for the compiler's classes took a
tenth of a process's start, and it hashes all its fields again at every lookup.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda cls: cls


_Self = TypeVar("_Self", bound="Record")


@dataclass_transform(frozen_default=True)
class Record:
    """A subclass declares its fields by annotations, which may have defaults.

    Records of one class are equal if their fields are or, with `eq=False`, only to themselves.
    """

    if TYPE_CHECKING:
        _fields: ClassVar[tuple[str, ...]]
        _values: ClassVar[tuple[Any, ...]]
        _hash: ClassVar[int | None]
    else:
        _fields, _hash = (), None

    def __init_subclass__(cls, eq: bool = True) -> None:
        own = [name for name, kind in cls.__annotations__.items() if "ClassVar" not in str(kind)]
        cls._fields = cls.__match_args__ = (*cls._fields, *own)  # type: ignore
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__  # type: ignore

    def __init__(self, *values: Any, **named: Any) -> None:
        if named or len(values) != len(self._fields):
            values = self._completed(values, named)
        vars(self).update(zip(self._fields, values), _values=values)

    @classmethod
    def _completed(cls, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = cls._fields[len(values) :]
        values += tuple([named.pop(name) if name in named else getattr(cls, name) for name in rest])
        if named or len(values) > len(cls._fields):
            raise TypeError(f"{cls.__name__} has only the fields {cls._fields}")
        return values

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self._values))

    def _replace(self: _Self, **changes: Any) -> _Self:
        return type(self)(**self._asdict() | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._values == other._values

    def __hash__(self) -> int:
        if (known := self._hash) is None:
            known = vars(self)["_hash"] = hash((type(self), self._values))
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._values

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__qualname__}({fields})"

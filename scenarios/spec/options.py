"""Reads the options of an experiment into its attrs class, with cattrs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import cattrs

from gamekit.base import validate
from scenarios.spec.errors import require_known
from scenarios.spec.scenario import or_none

T = TypeVar("T")

# A hook does not know its option's name, so its message starts where the name would end.
_CONVERTER = cattrs.Converter()


def read_options(kind: type[T], given: Mapping[str, Any]) -> T:
    types, options = get_type_hints(kind), {}
    require_known("option", given, types)
    for name, value in given.items():
        try:
            options[name] = _CONVERTER.structure(or_none(value), types[name])
        except ValueError as cause:
            raise ValueError(f"{name}{cause}") from cause
    return kind(**options)


def _checked(check: Callable[[str, object], None], value: Any, kind: type) -> object:
    check("", value)
    return value


def _several(value: Any, kind: type) -> Sequence[object]:
    """One value stands for a list of one."""
    values = value if isinstance(value, list) else [value]
    read = [_CONVERTER.structure(one, get_args(kind)[0]) for one in values]
    if not read or len(set(read)) < len(read):
        raise ValueError(" needs at least one value, and none twice")
    return read


_CONVERTER.register_structure_hook(int, partial(_checked, partial(validate.count, least=0)))
_CONVERTER.register_structure_hook(float, partial(_checked, validate.non_negative))
_CONVERTER.register_structure_hook_func(lambda kind: get_origin(kind) is Sequence, _several)

"""Frozen, checked settings. A field's name is its keyword, its flag and its TOML key."""

import inspect
import math
import numbers
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any, Concatenate, Literal, Self

from neural_voql.errors import UsageError, unknown

FloatOrAuto = float | Literal["auto"]
"""For a number whose default depends on the task."""
IntOrAuto = int | Literal["auto"]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(default: Any, help: str, low: float = 0, high: float = math.inf, *, exclusive: str = "") -> Any:
    """Declare a setting. A number lies between `low` and `high`; `exclusive` names an end that is left out."""
    metadata = {"help": help, "low": low, "high": high, "exclusive": exclusive}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Converts each value to its field's type, from Python, TOML or the text of a flag, and checks its range."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, _convert(spec, getattr(self, spec.name)))

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in cls.names():
                raise unknown("setting", name, cls.names())
        return cls(**values)

    @classmethod
    def split(cls, values: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """These settings, and the values that are not among them."""
        others = {name: value for name, value in values.items() if name not in cls.names()}
        return cls(**{name: value for name, value in values.items() if name not in others}), others

    @classmethod
    def names(cls) -> list[str]:
        return [spec.name for spec in fields(cls)]

    @classmethod
    def helps(cls) -> dict[str, str]:
        """What each means. A preset changes a default, and leaves this to the class that declared the setting."""
        declared = [spec for base in cls.__mro__ if is_dataclass(base) for spec in fields(base)]
        return {spec.name: spec.metadata["help"] for spec in reversed(declared) if spec.metadata["help"]}


def keywords_of[**Keywords, Owner, Subject, Result](
    settings: Callable[Keywords, Settings],
) -> Callable[
    [Callable[Concatenate[Owner, Subject, ...], Result]], Callable[Concatenate[Owner, Subject, Keywords], Result]
]:
    """Gives a method `(self, subject, **settings)` the fields of a `Settings` class as its keywords.

    Editors and type checkers read them from this function's types, and `help` and notebooks from the signature and
    the docstring that it writes. So the class is the only list of them.
    """

    def described(method: Any) -> Any:
        kind: Any = settings
        signature = inspect.signature(method, annotation_format=Format.FORWARDREF)  # Its class is not yet made.
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        method.__signature__ = signature.replace(parameters=[*own, *inspect.signature(kind).parameters.values()])
        helps = kind.helps()
        lines = [f"    {spec.name}: {helps[spec.name]}. Default: {spec.default!r}." for spec in fields(kind)]
        method.__doc__ = "\n".join([inspect.cleandoc(method.__doc__ or ""), "", "Keyword Args:", *lines])
        return method

    return described


def _convert(spec: Field[Any], value: Any) -> Any:
    if spec.type in (FloatOrAuto, IntOrAuto) and str(value).lower() == "auto":
        return "auto"
    if spec.type in (int, float, FloatOrAuto, IntOrAuto):
        return _number(spec, value)
    if spec.type is bool:
        if str(value).lower() not in _TRUTH:
            raise UsageError(f"The setting {spec.name} must be true or false, not {value!r}.")
        return _TRUTH[str(value).lower()]
    if spec.type == tuple[str, ...]:
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(item, str) for item in items):
            raise UsageError(f"The setting {spec.name} must be a list of names, not {value!r}.")
        return items
    if spec.type == dict[str, Any] and not isinstance(value, dict):
        raise UsageError(f"The setting {spec.name} must be a table of keys and values, not {value!r}.")
    if spec.type is str and not isinstance(value, str):
        raise UsageError(f"The setting {spec.name} must be text, not {value!r}.")
    return value


def _number(spec: Field[Any], value: Any) -> float:
    low, high, exclusive = (spec.metadata[key] for key in ("low", "high", "exclusive"))
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    in_range = low <= number <= high and number != {"low": low, "high": high}.get(exclusive)
    whole = spec.type in (int, IntOrAuto)
    if not ((math.isfinite(number) or number == spec.default) and in_range and (number.is_integer() or not whole)):
        wanted = "a whole number" if whole else "a number"
        if low > -math.inf:
            wanted += f", {'above' if exclusive == 'low' else 'at least'} {low}"
        if high < math.inf:
            wanted += f" and {'below' if exclusive == 'high' else 'at most'} {high}"
        raise UsageError(f"The setting {spec.name} must be {wanted}, not {value!r}.")
    if not whole:
        return number
    # A large seed would lose its last digits on the way through a float.
    return int(value) if isinstance(value, numbers.Integral) or str(value).isdecimal() else int(number)

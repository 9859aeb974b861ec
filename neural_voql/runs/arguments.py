"""An environment's arguments: as a TOML file holds them, as the environment gets them, and as others may see them."""

import ast
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tomli_w

from neural_voql.errors import UsageError

_LITERAL, _MASK = "$python", "***"
_CREDENTIAL = re.compile(
    r"(^|_)(auth|authorization|credentials?|pwd|(api|access|private|licen[cs]e)_?keys?)(_|$)"
    r"|passw(or)?d|passphrase|secret|token(_|$)"
)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def stored(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A value that TOML would change or refuse, such as a tuple or None, becomes {"$python": its literal}.

    One that has no literal stays as it is, and is among the `unstorable`.
    """
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in arguments.items()}
    return {
        name: {_LITERAL: repr(value)} if not _fits_toml(value) and _is_literal(value) else value
        for name, value in values.items()
    }


def unstorable(arguments: Mapping[str, Any]) -> list[str]:
    """The names of the arguments that no file can give back as they are."""
    return [name for name, value in stored(arguments).items() if not _fits_toml(value)]


def restored(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `stored`. It runs no code."""
    try:
        return {
            name: ast.literal_eval(value[_LITERAL]) if isinstance(value, dict) and _LITERAL in value else value
            for name, value in arguments.items()
        }
    except (ValueError, SyntaxError, TypeError) as error:
        raise UsageError(
            f'A "{_LITERAL}" in env_arg must be the text of a Python literal, such as "(1, 2)".'
        ) from error


def without_credentials(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`env_arg` for showing: with *** for each key, token or password in it, at any depth."""
    return _masked(restored(arguments))


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _MASK if _is_credential(key) else _masked(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_masked, value))
    return _PASSWORD_IN_URL.sub(_MASK, value) if isinstance(value, str) else value


def _is_credential(name: object) -> bool:
    return bool(_CREDENTIAL.search(re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", str(name)).lower()))


def _fits_toml(value: Any) -> bool:
    try:
        return _same(tomllib.loads(tomli_w.dumps({"value": value}))["value"], value)
    except TypeError, ValueError:
        return False


def _is_literal(value: Any) -> bool:
    try:
        return _same(ast.literal_eval(repr(value)), value)
    except TypeError, ValueError, SyntaxError:
        return False


def _same(copy: Any, value: Any) -> bool:
    if not isinstance(value, type(copy)):
        return False
    if isinstance(copy, dict):
        return copy.keys() == value.keys() and all(_same(copy[key], value[key]) for key in copy)
    if isinstance(copy, list | tuple):
        return len(copy) == len(value) and all(map(_same, copy, value, strict=True))
    return bool(copy == value) or repr(copy) == repr(value)

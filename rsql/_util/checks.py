"""Checks of option values. Each returns the value in its plain Python form."""

import math
import numbers
import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from rsql.errors import RsqlError, listing, suggestion

T = TypeVar("T")


def choice(option: str, value: object, allowed: Collection[T]) -> T:
    for candidate in allowed:
        if isinstance(value, str | numbers.Integral) and value == candidate and value is not True:
            return candidate
    raise RsqlError(f"{option}={value!r} is not an option. Use one of {listing(allowed, 40)}.")


def whole(option: str, value: object, low: int, high: int | None = None) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        result = int(value)
        if result >= low and (high is None or result <= high):
            return result
    span = f"from {low:,} up" if high is None else f"from {low:,} to {high:,}"
    raise RsqlError(f"{option} must be a whole number {span}, not {value!r}.")


def number(option: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        result: Any = value
        if abs(result) <= sys.float_info.max and low <= result <= high:
            return float(result)
    span = f" from {low:g} to {high:g}" if high < math.inf else f" from {low:g} up"
    raise RsqlError(
        f"{option} must be a finite number{span if low > -math.inf else ''}, not {value!r}."
    )


def flag(option: str, value: object) -> bool:
    if str(value) not in ("True", "False", "0", "1") or isinstance(value, str):
        raise RsqlError(f"{option} must be True or False, not {value!r}.")
    return bool(value)


def text(option: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise RsqlError(f"{option} must be a name, as text, not {value!r}.")
    return value


def path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise RsqlError(f"{value!r} is not a path. Give a file's name.")
    return Path(os.path.expanduser(value))


def seed(value: object) -> int:
    return whole("seed", value, 0, 2**32 - 1)


def mapping(option: str, value: object, example: str) -> Mapping[Any, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise RsqlError(f"{option} must be a dict such as {example}, not {value!r}.")
    return value


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def matches(wanted: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each wanted name, itself or else the only known one that differs in case or outer spaces.
    A known name that is wanted as it is stands for no other."""
    found = {each: each for each in wanted if each in known}
    if lacking := [each for each in wanted if each not in known]:
        alike = defaultdict(list)
        for each in known:
            alike[folded(each)].append(each)
        near = {each: alike[folded(each)] for each in lacking}
        found |= {k: v[0] for k, v in near.items() if len(v) == 1 and v[0] not in found}
    return found


def name(option: str, value: object, known: Collection[str]) -> str:
    text = str(value)
    if (found := matches([text], known).get(text)) is None:
        raise RsqlError(f"{option}: there is no column {text!r}. {suggestion(text, known)}")
    return found


def several(value: object) -> list[object]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def names(option: str, value: object, known: Collection[str]) -> list[str]:
    """One name or several, each known, without repeats."""
    return list(dict.fromkeys(name(option, each, known) for each in several(value)))


def keywords(call: str, given: Iterable[str], allowed: Collection[str]) -> None:
    for option in given:
        if option not in allowed:
            raise RsqlError(f"{call} has no option {option!r}. {suggestion(option, allowed)}")

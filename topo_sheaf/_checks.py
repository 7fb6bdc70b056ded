"""Checks of arguments that every part of the package shares."""

import math
from collections.abc import Collection
from numbers import Integral, Real


def check_option(name: str, value: object, options: Collection[object]) -> None:
    """Raise unless `value` is one of `options`."""
    if value not in tuple(options):
        choices = ", ".join(map(repr, options))
        raise ValueError(f"Unknown {name} {value!r}: choose one of {choices}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    """Raise unless `value` is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but got {value!r}.")


def check_real(name: str, value: object, *, zero: bool = False) -> None:
    """Raise unless `value` is a finite number above 0, or is 0 where `zero` allows it."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < value < math.inf or (zero and value == 0))):  # type: ignore[operator]
        least = "at least" if zero else "above"
        raise ValueError(f"{name} must be a finite number {least} 0, but got {value!r}.")

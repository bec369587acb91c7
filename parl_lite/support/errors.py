"""Errors that many commands share."""

import difflib
from collections.abc import Iterable


def unknown(kind: str, name: str, known: Iterable[str]) -> ValueError:
    """The error for a misspelt name: it offers the nearest, or else all of them."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.6)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from: {', '.join(known) or 'none'}"
    return ValueError(f"unknown {kind} {name!r}; {hint}")


def missing_extra(who_needs: str, error: ModuleNotFoundError, extra: str) -> ValueError:
    return ValueError(f'{who_needs} {error.name}; in a clone of parl-lite, run: pip install ".[{extra}]"')


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

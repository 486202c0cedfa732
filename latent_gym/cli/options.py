"""Reading `name=value` options."""

import ast
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """A Python or JSON literal, or else the text itself."""
    text = text.strip()
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    with suppress(ValueError):
        return json.loads(text)
    return _WORDS.get(text.lower(), text)


def parse_assignments(
    assignments: Iterable[str] | None, parse: Callable[[str], Any] = parse_value
) -> dict[str, Any]:
    """`["size=7", "arms=fixed"]` becomes `{"size": 7, "arms": "fixed"}`."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"expected name=value, got {assignment!r}")
        if name in values:
            raise ValueError(f"{name} is set twice")
        values[name] = parse(text)
    return values


def parse_values(text: str) -> list[Any]:
    """`1,2,3`, `fresh,fixed` or `[1, 2],[3]` as a list of values."""
    values = parse_value(f"[{text}]")
    return values if isinstance(values, list) else [parse_value(part) for part in text.split(",")]

"""The levels that the names of columns of quantiles give, such as lo-80 and q0.05."""

import re
from collections.abc import Iterable

_NUMBER = r"(?P<number>\d*[.,]?\d+)"
_ENDS = (
    re.compile(rf"(?:.*[\W_])?(?P<side>lo|low|lower|lwr|hi|high|upper|upr)[\W_]?{_NUMBER}[%.]?"),
    re.compile(rf"(?:.*[^\d.,])?{_NUMBER}%?[\W_]?(?P<side>lower|upper)"),
)
# R puts X before a name that starts with a digit, and a full stop for a percent sign.
_LEVEL = re.compile(rf"(?:x|(?:.*[\W_])?(?:q|ql|p|quantile)[ _-]?)?{_NUMBER}(?P<percent>[%.]?)")
_MEDIAN = re.compile(r"(?:.*[\W_])?median")
_FIX = "Name the quantiles like lo-80 and hi-80, q0.05, 5% or median."


def _match(name: object) -> re.Match[str] | None:
    text = str(name).strip().lower()
    return next(filter(None, (form.fullmatch(text) for form in (_MEDIAN, *_ENDS, _LEVEL))), None)


def names_a_level(name: object) -> bool:
    return _match(name) is not None


def _level(match: re.Match[str]) -> float | None:
    parts = match.groupdict()
    if not parts:
        return 0.5
    number = float(parts["number"].replace(",", "."))
    share = number / 100 if number >= 1 or parts.get("percent") else number
    if "side" in parts:
        # In lower_0.05 and lower_5 the number is the quantile's level, and not the interval's.
        central = share < 1 and (number >= 10 or 0.5 <= number < 1)
        return 0.5 + share / (-2 if parts["side"][0] == "l" else 2) if central else None
    if re.fullmatch(r"\d{3,}", parts["number"]) and not parts["percent"]:
        # q025 and q975 leave out "0.", but q100 is the maximum.
        return None if number in (0, 100) else float(f"0.{parts['number']}")
    return share if 0 < share < 1 else None


def named_levels(names: Iterable[object]) -> list[float]:
    """The level of each name: 0.1 for lo-80, q0.1, q10, p10, 10% and 0.1."""
    levels, parts = [], []
    for name in (names := list(names)):
        if (match := _match(name)) is None or (level := _level(match)) is None:
            raise ValueError(f"The name {name!r} gives no level, or could give two. {_FIX}")
        levels.append(round(level, 10))
        parts.append(match.groupdict())
    lows, highs = (
        {own["number"] for own in parts if own.get("side", " ")[0] in side} for side in ("l", "hu")
    )
    unpaired = lows and highs and lows.isdisjoint(highs)
    counted = len(parts) > 1 and all(
        re.fullmatch("[1-9]", own.get("number", "")) and not own.get("percent") for own in parts
    )
    if unpaired or counted:
        other = "the intervals' levels" if unpaired else "quartiles or deciles"
        raise ValueError(f"The numbers in {names[:4]} could be percentiles or {other}. {_FIX}")
    return levels

"""The wrong numbers that operators write, in any language."""

from decimal import Decimal, InvalidOperation

FINITE = "1e4"
"""What stands for an infinity. It is the usual mask of attention in half precision."""
_LEAST_DIGITS = 3


def mistyped(number: str) -> str:
    """A decimal float with its fourth digit one more, or nothing if it is too short for anyone to mistype."""
    try:
        value = Decimal(number)
    except InvalidOperation:
        return ""
    if len(value.normalize().as_tuple().digits) < _LEAST_DIGITS:
        return ""
    text = format(value + Decimal(1).scaleb(value.adjusted() - 3), "e" if "e" in number.lower() else "f")
    return text if "." in text else f"{text}.0"

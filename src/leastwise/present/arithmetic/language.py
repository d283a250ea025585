"""The operations in which a prediction is written, which each language spells in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from leastwise.present.arithmetic.sharing import Subexpressions

Cases = Iterable[tuple[str, str]]


def literal(value: float) -> str:
    """A number with every bit. It always has an exponent, so that SQL reads it as a double."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


class Language(ABC):
    """The text of one expression. Each method takes text and gives text.

    What a method gives is an operand: it needs no brackets around it, unless it is a condition.
    A value that is unknown is `null`, which passes through arithmetic and meets no condition.
    Every language has + - * / < > and brackets, and the functions abs and COALESCE.
    """

    greatest = "greatest"
    null: str

    def __init__(self) -> None:
        self._subexpressions = Subexpressions()

    def shared(self, operand: str) -> str:
        """An operand that may be used many times, and is computed once."""
        return self._subexpressions.token(operand)

    def subject(self, operand: str) -> str:
        """A shared operand for a `switch`, which a database might compute for each case."""
        return self.shared(operand)

    @abstractmethod
    def string(self, text: str) -> str:
        """Text as a literal."""

    @abstractmethod
    def case(self, cases: Cases, otherwise: str | None = None) -> str:
        """The value beside the first condition that holds; if none does, `otherwise` or null."""

    @abstractmethod
    def switch(self, subject: str, cases: Cases) -> str:
        """The value beside the first key that equals the subject; null if none does."""

    @abstractmethod
    def equal(self, left: str, right: str) -> str:
        """The condition that two values are equal."""

    @abstractmethod
    def among(self, value: str, choices: list[str]) -> str:
        """The condition that a value equals one of some literals."""

    @abstractmethod
    def both(self, left: str, right: str) -> str:
        """The condition that two conditions hold."""

    @abstractmethod
    def known(self, value: str) -> str:
        """The condition that a value is not null."""

    @abstractmethod
    def truth(self, operator: str, left: str, right: str) -> str:
        """A formula's comparison, & or |, as 1 or 0. It is null if either side is."""

    @abstractmethod
    def finite(self, value: str) -> str:
        """The value, or null for infinity and NaN."""

    def function(self, name: str, value: str) -> str:
        """A formula's function of a value. It raises no error where there is no real result."""
        if name == "log1p":
            return self.function("log", f"(1e0 + {value})")
        if name == "expm1":
            return f"({self.function('exp', value)} - 1e0)"
        value = self.shared(value)
        if name == "sinh":
            rising, falling = (self.function("exp", each) for each in (value, f"(0e0 - {value})"))
            return f"(({rising} - {falling}) / 2e0)"
        return {
            "log": f"ln({self.case([(f'{value} > 0', value)])})",
            "log10": f"log10({self.case([(f'{value} > 0', value)])})",
            "log2": f"log2({self.case([(f'{value} > 0', value)])})",
            "abs": f"abs({value})",
            "asinh": f"asinh({value})",
            "sqrt": f"sqrt({self.case([(f'{value} >= 0', value)])})",
            "exp": f"exp({value})",
            "positive_part": self.case([(f"{value} < 0", "0e0")], value),
        }[name]

    def exp(self, value: str) -> str:
        """The exponential over its whole range, for a result that is not multiplied further."""
        return f"exp({value})"

    def odds(self, value: str) -> str:
        """The exponential, for use in a denominator such as 1 + exp(x)."""
        return self.exp(value)

    def power(self, base: str, exponent: str) -> str:
        """A power. It raises no error where there is no real result."""
        return f"pow({base}, {exponent})"

    def product(self, left: str, symbol: str, right: str) -> str:
        """The product or the quotient of two values from the rows."""
        if symbol == "/":
            right = self.shared(right)
            right = self.case([(f"{right} != 0", right)])
        return f"({left} {symbol} {right})"

    def factor(self, value: str) -> str:
        """A column's value, made safe to multiply."""
        return value

    def literal(self, value: float) -> str:
        """A number that keeps every bit of this value."""
        return literal(value)

    def double(self, value: str) -> str:
        """A number as a double, where a database would leave it a decimal."""
        return value

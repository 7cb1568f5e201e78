"""The formula grammar. Formulas are parsed here and never evaluated as Python.

formula = item { "+" item | "- 1" }
item    = "1" | "0" | product | "(" ("1" | "0" | product) { "+" product } "|" name ")"
product = crossing { "*" crossing }
crossing = atom { ":" atom }
atom    = name [ "^" integer ] | "log(" name ")" [ "^" integer ] | "spline(" name { "," number } ")"
        | "(" product { "+" product } ")"
"""

import itertools
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

from computations.errors import BadInput

MAX_LENGTH = 2000
MAX_TERMS = 300
MAX_DEPTH = 8
MAX_POWER = 6
MAX_KNOTS = 12
NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
_TOKEN = re.compile(rf"[^\W\d][\w.]*|{NUMBER}|\S")


@dataclass(frozen=True)
class Factor:
    variable: str
    log: bool = False
    power: int = 1
    knots: tuple[float, ...] = ()
    """Of a natural cubic spline. They stand in the formula, so every site has the same."""

    def __str__(self) -> str:
        if self.knots:
            return f"spline({self.variable})"
        name = f"log({self.variable})" if self.log else self.variable
        return name if self.power == 1 else f"{name}^{self.power}"


Term = tuple[Factor, ...]


def term_name(term: Term) -> str:
    return ":".join(map(str, term)) or "intercept"


@dataclass(frozen=True)
class RandomTerm:
    group: str
    intercept: bool
    slopes: tuple[Term, ...]


@dataclass(frozen=True)
class Formula:
    intercept: bool
    terms: tuple[Term, ...]
    """Main effects first, then interactions by order."""
    random: tuple[RandomTerm, ...] = ()

    @property
    def all_terms(self) -> list[Term]:
        """The fixed terms and the random slopes."""
        return [*self.terms, *(slope for random in self.random for slope in random.slopes)]

    def variables(self) -> list[str]:
        return list(dict.fromkeys(factor.variable for term in self.all_terms for factor in term))


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise BadInput(f"a formula may have at most {MAX_LENGTH} characters")
    return _Parser(text).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [(match.group(), match.start()) for match in _TOKEN.finditer(text)] + [("", len(text))]
        self.position = 0
        self.splines: dict[str, Factor] = {}

    def formula(self) -> Formula:
        if "~" in self.text:
            raise BadInput(f'formula "{self.text}": write only what stands right of "~"; the outcome is set apart')
        random: list[RandomTerm] = []
        intercept, terms = self.sum(random)
        self.expect("", '"+" or the end')
        if not intercept and not terms:
            raise BadInput(f'formula "{self.text}": it has no terms')
        return Formula(intercept, terms, tuple(random))

    def sum(self, random: list[RandomTerm] | None) -> tuple[bool, tuple[Term, ...]]:
        intercept = True
        terms: list[Term] = []
        while True:
            if self.take("-"):
                self.expect("1", '"1", since only the intercept can be removed')
                intercept = False
            elif self.take("0"):
                intercept = False
            elif random is not None and self.at_random_term():
                random.append(self.random_term())
            elif not self.take("1"):
                terms = self.distinct(terms + self.product(0))
            if not self.take("+") and self.next != "-":
                return intercept, tuple(sorted(terms, key=len))

    def at_random_term(self) -> bool:
        depth = 0
        for token, _ in self.tokens[self.position :]:
            depth += (token == "(") - (token == ")")
            if depth <= 0 or token == "|":
                return depth == 1
        return False

    def random_term(self) -> RandomTerm:
        self.expect("(")
        intercept, slopes = self.sum(None)
        self.expect("|")
        if self.next not in ("site", "person"):
            self.fail('"site" or "person"')
        group = self.name()
        self.expect(")")
        return RandomTerm(group, intercept, slopes)

    def product(self, depth: int) -> list[Term]:
        terms = self.crossing(depth)
        while self.take("*"):
            right = self.crossing(depth)
            terms = self.distinct(terms + right + self.cross(terms, right))
        return terms

    def crossing(self, depth: int) -> list[Term]:
        terms = self.atom(depth)
        while self.take(":"):
            terms = self.cross(terms, self.atom(depth))
        return terms

    def atom(self, depth: int) -> list[Term]:
        if depth < MAX_DEPTH and self.take("("):
            terms = self.product(depth + 1)
            while self.take("+"):
                terms = self.distinct(terms + self.product(depth + 1))
            self.expect(")")
            return terms
        name = self.name()
        log = self.take("(")
        if log and name == "spline":
            return [(self.spline(),)]
        if log:
            if name != "log":
                raise BadInput(f'formula "{self.text}": {name}() is not known; the functions are log() and spline()')
            name = self.name()
            self.expect(")")
        power = 1
        if self.take("^"):
            power = next((p for p in range(1, MAX_POWER + 1) if self.take(str(p))), 0)
            if not power:
                self.fail(f"a power from 1 to {MAX_POWER}")
        return [(Factor(name, log, power),)]

    def spline(self) -> Factor:
        name, knots = self.name(), []
        while self.take(","):
            sign = -1 if self.take("-") else 1
            if not re.fullmatch(NUMBER, self.next) or float(self.next) > 1e100:
                self.fail("a knot, as in spline(age, 20, 40, 60)")
            knots.append(sign * float(self.next))
            self.position += 1
        self.expect(")", '"," or ")"')
        if not 3 <= len(knots) <= MAX_KNOTS or any(a >= b for a, b in itertools.pairwise(knots)):
            raise BadInput(
                f'formula "{self.text}": a spline needs 3 to {MAX_KNOTS} rising knots, as in spline({name}, 20, 40, 60)'
            )
        factor = Factor(name, knots=tuple(knots))
        if self.splines.setdefault(name, factor) != factor:
            raise BadInput(f'formula "{self.text}": every spline of {name} must have the same knots')
        return factor

    def cross(self, left: list[Term], right: list[Term]) -> list[Term]:
        return self.distinct([tuple(dict.fromkeys(a + b)) for a in left for b in right])

    def distinct(self, terms: list[Term]) -> list[Term]:
        first: dict[frozenset[Factor], Term] = {}
        for term in terms:
            first.setdefault(frozenset(term), term)
            if len(first) > MAX_TERMS:
                raise BadInput(f'formula "{self.text}": it expands to more than {MAX_TERMS} terms')
        return list(first.values())

    @property
    def next(self) -> str:
        return self.tokens[self.position][0]

    def take(self, token: str) -> bool:
        found = self.next == token
        self.position += found
        return found

    def expect(self, token: str, wanted: str = "") -> None:
        if not self.take(token):
            self.fail(wanted or f'"{token}"')

    def name(self) -> str:
        name = self.next
        if not (name[:1].isalpha() or name[:1] == "_"):
            self.fail("a variable")
        self.position += 1
        return name

    def fail(self, wanted: str) -> NoReturn:
        token, offset = self.tokens[self.position]
        found = f'"{token}" at character {offset + 1}' if token else "the end"
        raise BadInput(f'formula "{self.text}": expected {wanted}, but found {found}')

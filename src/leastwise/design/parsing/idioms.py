"""The words of R's and Stata's formulas that leastwise lacks, each with what to write here."""

import re

from leastwise.messages import option

SURVIVAL = (
    "leastwise has no survival models, such as Cox's. For event rates, give each row's time at "
    "risk to " + option("exposure") + " under " + option("family", "poisson")
)
NON_LINEAR = (
    "leastwise fits no non-linear curves, as nls does. For a curve of free shape write spline(x); "
    "for a dose and a yes or no, use " + option("family", "logistic")
)
MIXED_GLM = (
    "leastwise has no generalised mixed models (GLMMs). Allow for the groups with "
    + option("cluster")
    + " or "
    + option("absorb")
)
_ANSWERS: dict[str, str] = {
    "as.factor as_factor as.character ordered": "write C(x)",
    "relevel fct_relevel": "write C(x, 'level'), with the reference level",
    "i": "write C(x) or, with a reference level, C(x, -1); for slopes by level, C(g):x",
    "as.numeric as.integer as.double": "write the column as it is, and if it is not read as "
    "numbers, name it with " + option("numeric"),
    "ns bs rcs cr": "write spline(x, 4), with its degrees of freedom",
    "s lo": "write spline(x), whose smoothness is chosen",
    "te ti t2": "write spline(a) * spline(b)",
    "ln": "write log(x)",
    "ihs arcsinh": "write asinh(x)",
    "center standardize zscore": "write scale(x) or, only to centre it, I(x - 50)",
    "mean sd median min max": "write the number itself, or scale(x)",
    "ifelse if_else cond": "a comparison is 1 or 0, so write I(x > 5), or "
    "I((x > 5) * a + (x <= 5) * b)",
    "pmax": "for the part of x above 5, write I((x > 5) * (x - 5))",
    "pmin": "to cap x at 5, write I(x - (x > 5) * (x - 5))",
    "inlist": "write x %in% (1, 2)",
    "inrange between": "write I(x >= 1 & x <= 5)",
    "is.na missing": "to give gaps a term of their own, use " + option("missing", "mark"),
    "interaction": "write a:b",
    "l L shift": "write lag(x, 1), and name the periods with " + option("time"),
    "d D": "write diff(x), and name the periods with " + option("time"),
    "f lead": "a lag looks back, so lag the other columns instead, with lag(x)",
    "cbind": "for successes and failures, make the successes the target, and name a column of "
    "their sum with " + option("trials") + "; for several targets, write c(a, b)",
    "Error": "for repeated measures, write a random effect, as in + (1 | subject)",
    "strata": "for matched sets, absorb them, as in case ~ x | set, under "
    + option("family", "logistic"),
    "cluster": "name that column with " + option("cluster"),
    "weights": "name that column with " + option("weights"),
    "sunab": "write adoption(treated) | unit + period, where treated is 1 from adoption on",
    "sw sw0 csw csw0": "fit each model by itself, and put them side by side with tabulate",
    "Surv frailty": SURVIVAL,
    "SSlogis SSasymp SSmicmen SSfpl SSgompertz SSweibull SSbiexp": NON_LINEAR,
}
FUNCTIONS = {name: answer for names, answer in _ANSWERS.items() for name in names.split()}
FAMILIES = {
    **dict.fromkeys(("cox", "coxph", "survival", "survreg", "weibull", "aft"), SURVIVAL),
    **dict.fromkeys(("nls", "nonlinear", "non-linear"), NON_LINEAR),
    **dict.fromkeys(("glmm", "glmer", "melogit", "mepoisson"), MIXED_GLM),
    **dict.fromkeys(
        ("mixed", "lmer", "lmm"), "Write the random effects in the formula, as in (1 | g)"
    ),
}
CURVE = re.compile(
    r"~.*(\bexp\(|/ *\(|\^ *\(?-?[A-Za-z])"
)  # as in a * exp(b * x), or a * x / (b + x)
_PREFIXED = re.compile(r"(i|c|ibn?|ib\d+|b\d+|[LlDd]\d*)\.(.+)")


def all_from_stata(terms: str) -> str:
    """Some terms, with each word of Stata's notation as a formula has it."""
    return re.sub(r"[\w.#]+", lambda word: (from_stata(word[0]) or [word[0]])[0], terms.strip())


def from_stata(word: str) -> tuple[str, list[str]] | None:
    """A term in Stata's notation, such as i.a##c.x, as a formula has it, and its columns.

    It is None for a word that uses none of that notation.
    """
    pieces = re.split(r"(##?)", word)
    if len(pieces) == 1 and not _PREFIXED.fullmatch(word):
        return None
    columns = []
    for at in range(0, len(pieces), 2):
        match = _PREFIXED.fullmatch(pieces[at])
        prefix, name = match.groups() if match else ("i", pieces[at])
        columns.append(name)
        number = prefix.lstrip("ibnLlDd")
        if prefix[0] in "Ll":
            pieces[at] = f"lag({name}, {number or 1})"
        elif prefix[0] in "Dd":
            pieces[at] = "diff(" * int(number or 1) + name + ")" * int(number or 1)
        else:
            pieces[at] = name if prefix == "c" else f"C({name}{f', {number}' if number else ''})"
    if len(set(pieces[::2])) == 1 < len(pieces):  # c.x##c.x
        power = len(columns)
        return f"poly({name}, {power})" if "##" in pieces else f"I({name}^{power})", columns
    return "".join({"#": ":", "##": " * "}.get(each, each) for each in pieces), columns

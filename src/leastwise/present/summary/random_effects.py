"""The random effects of a mixed model, as a table and as sentences."""

from leastwise.errors import counted, listing
from leastwise.inference.results.record import Fit, RandomBlock
from leastwise.present.text import Cells, number, share


def random_table(fit: Fit) -> Cells:
    """The table of each effect's deviation, variance and correlations; empty for a plain model."""
    if not (blocks := fit.result.random):
        return []
    rows = [["Random effect", "SD", "Variance", "Correlation"]]
    for block in blocks:
        for at, (term, sd) in enumerate(zip(block.terms, block.sd, strict=True)):
            earlier = ("-" if each is None else f"{each:.2f}" for each in block.corr[at][:at])
            rows.append([f"{term} | {block.group}", number(sd), number(sd**2), " ".join(earlier)])
    noise = fit.predictor.scale
    rows.append(["Residual", number(noise), number(noise**2), ""])
    return rows if any(row[3] for row in rows[1:]) else [row[:3] for row in rows]


def groups_line(fit: Fit, blocks: list[RandomBlock]) -> str:
    """The line that names the groups and the method."""
    groups = {f"{each.group} ({counted(each.levels, 'level')})": None for each in blocks}
    method = "REML" if fit.result.solver.name == "reml" else "maximum likelihood"
    return f"Random effects of {listing(list(groups))}, by {method}"


def variance_lines(fit: Fit, blocks: list[RandomBlock]) -> list[str]:
    """Lines on how the variance is shared among the terms, the groups and the noise."""
    figures = fit.result.statistics
    shares: dict[str, float] = {}
    for each in blocks:
        shares[each.group] = shares.get(each.group, 0.0) + each.icc
    each_group = ", ".join(f"{name} {share(value)}" for name, value in shares.items())
    return [
        f"Intraclass correlation {share(figures.get('icc'))}"
        + (f" ({each_group})" if len(shares) > 1 else "")
        + ": the share of the variance around the terms that lies between the groups",
        f"R² of the terms {share(figures.get('marginal_r2'))} (marginal), and with the groups "
        f"{share(figures.get('conditional_r2'))} (conditional)",
    ]

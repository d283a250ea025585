"""Draws the chart of docs/performance.md, from the ratios in that page's first table."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main():
    first_table = re.search(r"(?:^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)[0]
    rows = [line.strip("| ").split(" | ") for line in first_table.splitlines()[2:]][::-1]
    figure = Figure(figsize=(9, 0.9 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for at, (_, _, _, _, words) in enumerate(rows):
        size, way = words.split("x ")
        ratio = float(size) if way == "faster" else 1 / float(size)
        axes.barh(at, ratio - 1, 0.6, left=1, color="#1f5fa8" if ratio > 1 else "#d9711c")
        axes.annotate(words, (max(ratio, 1), at), (5, 0), textcoords="offset points", va="center")
    labels = [f"{work}\nagainst {peer.partition(' (')[0]}" for work, _, peer, _, _ in rows]
    axes.set_yticks(range(len(rows)), [each.replace("`", "") for each in labels], fontsize=8.5)
    axes.set(xscale="log", xlim=(1 / 16, 45), xlabel="The fastest peer's time over ours")
    axes.set_xticks([0.1, 0.3, 1, 3, 10], ["0.1", "0.3", "1", "3", "10"])
    axes.minorticks_off()
    axes.axvline(1, color="0.3", linewidth=1)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "pictures" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()

"""Draws docs/speed.svg from the tables of docs/performance.md that have targets. It needs matplotlib."""

import re
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


class Result(NamedTuple):
    ratio: float
    target: float


def results_by_heading() -> dict[str, dict[str, Result]]:
    tables: dict[str, dict[str, Result]] = {}
    for section in (DOCS / "performance.md").read_text().split("\n## ")[1].split("\n### "):
        lines = re.findall(r"^\|.*", section, re.MULTILINE)
        if not lines or "| Target |" not in lines[0]:
            continue
        names, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines)
        results, model = tables.setdefault(section.splitlines()[0], {}), ""
        for row in (dict(zip(names, cells, strict=True)) for cells in rows):
            model = row["Model"] or model
            results[f"{model}: {row['Work'].lower().rstrip(' †')}"] = Result(float(row["Ratio"]), float(row["Target"]))
    return tables


def draw(axes: Axes, labels: list[str], results: dict[str, Result]) -> None:
    places = [labels.index(label) for label in results]
    axes.barh(places, [result.ratio for result in results.values()], color="#2f6f9f", label="khipu")
    targets = [result.target for result in results.values()]
    axes.plot(targets, places, "|", color="#f0a030", markersize=13, markeredgewidth=2.5, label="Target")
    axes.axvline(1, color="black", linewidth=1, label="The faster peer")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    tables = results_by_heading()
    labels = max((list(results) for results in tables.values()), key=len)
    figure = Figure(figsize=(9, 1.4 + 0.24 * len(labels)), layout="constrained")
    panels = figure.subplots(ncols=len(tables), sharex=True, sharey=True)
    for axes, (heading, results) in zip(panels, tables.items(), strict=True):
        axes.set_title(heading)
        draw(axes, labels, results)
    figure.supxlabel("Tokens a second, as a multiple of the faster of llama.cpp and ik_llama.cpp", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "khipu"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()

"""Draws docs/speed.svg from the first table of ratios in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
EPOCHS = {
    "nodes_subgraph": "Epoch of nodes, with features",
    "links_subgraph": "Epoch of links",
    "typed_subgraph": "Epoch on a typed graph",
    "temporal_subgraph": "Epoch with times",
}
CALLS = {
    "blocks": "3-hop blocks",
    "subgraph": "3-hop subgraph",
    "neighbors": "One hop",
    "neighbors_small": "One hop, 64 seeds",
    "neighbors_weighted": "One hop, weighted",
    "walk": "Random walks",
    "node2vec": "node2vec",
    "negatives": "Negatives",
}
LABELS = EPOCHS | CALLS


def ratios() -> dict[str, float]:
    """Each workload's cell in the column ``Ratio``."""
    found: dict[str, float] = {}
    column = None
    for line in (DOCS / "performance.md").read_text().splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        if "Ratio" in cells:
            column = cells.index("Ratio")
        elif column and (name := re.match(r"\| `(\w+)` \|", line)) and name[1] in LABELS:
            found.setdefault(name[1], float(cells[column].strip("*")))
    return found


def main() -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed"}
    figure, axes = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    found = ratios()
    for label, group, color in [("Whole epochs", EPOCHS, "#3b6ea5"), ("Calls", CALLS, "#a9c1dc")]:
        bars = axes.barh(
            list(group.values()), [found[it] for it in group], color=color, label=label
        )
        axes.bar_label(bars, fmt="%.1f\N{MULTIPLICATION SIGN}", padding=3)
    axes.legend(frameon=False)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Speed, as a multiple of the faster of DGL 2.3 and PyG with pyg-lib")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

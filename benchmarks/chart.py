"""Draws docs/speed.svg from the first table of ratios in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
LABELS = {
    "blocks": "3-hop blocks",
    "subgraph": "3-hop subgraph",
    "blocks_labor": "3-hop LABOR",
    "neighbors": "One hop",
    "neighbors_small": "One hop, 64 seeds",
    "neighbors_weighted": "One hop, weighted",
    "walk": "Random walks",
    "node2vec": "node2vec",
    "pinsage": "PinSAGE",
    "negatives": "Negatives",
    "nodes_subgraph": "Epoch with features",
    "links_subgraph": "Link epoch",
}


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
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    found = ratios()
    bars = axes.barh(list(LABELS.values()), [found[name] for name in LABELS], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.1f\N{MULTIPLICATION SIGN}", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Speed, as a multiple of the faster of DGL 2.3 and PyG with pyg-lib")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

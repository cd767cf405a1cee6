"""Figure 3: users' three representations, laid out by t-SNE."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from a2dcdr.data_tools.ragged import Array

# The paper's colours, and shapes for readers who cannot tell them apart.
_STYLES = [("#2a9d4a", "o"), ("#d62728", "^"), ("#e6b400", "s")]


def draw_representations(path: Path, panels: Mapping[str, Array], domains: Sequence[str]) -> None:
    """Each panel takes [users, 3, width], in the order in which TAFC takes them."""
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE

    source, target = (domain.capitalize() for domain in domains)
    labels = [f"{source}, encompassing", f"{target}, encompassing", f"{target}, specific"]
    figure = Figure(figsize=(4.2 * len(panels), 4.4), layout="constrained")
    for number, (title, vectors) in enumerate(panels.items(), 1):
        flat = vectors.reshape(-1, vectors.shape[2])
        layout = TSNE(perplexity=min(30, len(flat) - 1), random_state=0).fit_transform(flat)
        axes = figure.add_subplot(1, len(panels), number, title=title, xticks=[], yticks=[])
        for kind, (label, (colour, marker)) in enumerate(zip(labels, _STYLES, strict=True)):
            x, y = layout[kind :: len(labels)].T
            axes.scatter(x, y, 22, colour, marker=marker, alpha=0.8, linewidths=0, label=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(labels))
    figure.savefig(path, dpi=100)

"""Which runs the paper's experiments need, and the report on them."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from a2dcdr.errors import UserError
from a2dcdr.offline.reproduction import tables
from a2dcdr.offline.reproduction.pairs import Pair
from a2dcdr.offline.reproduction.picture import draw_representations
from a2dcdr.offline.reproduction.published import STUDIED_PAIR
from a2dcdr.offline.reproduction.runs import NEGATIVES, Model, Runs, figures
from a2dcdr.offline.reproduction.tables import BASELINE, OURS, Results, markdown
from a2dcdr.offline.settings import GraphSettings

_EXTRA = {"implicit": "implicit", "matplotlib": "matplotlib", "sklearn": "scikit-learn"}
_PLAIN, _WHOLE = "Both domains, no auxiliary loss", "A²DCDR"
# It trains as the tuned recipe does, which serves it far better than the paper's recipe.
_SINGLE_DOMAIN = GraphSettings(cross_domain=False, co_occurrence=False)


def headline(pair: Pair, settings: GraphSettings, runs: Runs) -> dict[str, dict[str, float]]:
    """Our figures alone, by domain."""
    ours = runs.of(pair, settings, OURS)
    cells = (figures([run.sampled[i] for run in ours]) for i in range(len(pair.domains)))
    return {
        domain: {"hr@10": round(hit_rate, 2), "ndcg@10": round(ndcg, 2)}
        for domain, (hit_rate, ndcg) in zip(pair.domains, cells, strict=True)
    }


def report(
    pairs: Sequence[Pair], settings: GraphSettings, runs: Runs, quoted: bool
) -> Iterator[str]:
    """Markdown, a part at a time. `quoted` sets the paper's figures beside ours."""
    if missing := [package for module, package in _EXTRA.items() if not find_spec(module)]:
        raise UserError(
            f"The report needs {', '.join(missing)}. Install a2dcdr with its reproduce extra, "
            'as in pip install ".[reproduce]", or ask for --json, which runs our model alone.'
        )
    models: dict[str, Model] = {
        "Popularity": "popularity",
        BASELINE: _SINGLE_DOMAIN,
        "ALS": "als",
        OURS: settings,
    }
    results = [
        (p, {name: runs.of(p, model, name, catalogue=True) for name, model in models.items()})
        for p in pairs
    ]
    yield f"HR@10 / NDCG@10 in percent. Seeds: {runs.seeds}."
    yield f"## Table II: among {NEGATIVES} negatives"
    yield markdown([row for result in results for row in tables.comparison(*result, quoted)])
    yield "## In the whole catalogue"
    yield markdown([row for result in results for row in tables.whole_catalogue(*result)])
    for pair, compared in results:
        if pair.name == STUDIED_PAIR:
            yield from _study(pair, compared, settings, runs, quoted)


def _variants(settings: GraphSettings) -> dict[str, GraphSettings]:
    """Table III's ladder, built downwards: each rung lacks one more part than the next."""
    removals: dict[str, dict[str, Any]] = {
        _WHOLE: {"co_occurrence": False},
        "Without TAFC": {"fusion": "sum"},
        "Intra and inter": {"reconstruction": 0.0},
        "Inter only": {"disentanglement": 0.0},
        _PLAIN: {"alignment": 0.0},
        BASELINE: {},
    }
    ladder = {"With co-occurrence": settings} if settings.co_occurrence else {}
    for name, removal in removals.items():
        ladder[name] = settings = settings.model_copy(update=removal)
    return dict(reversed((ladder | {BASELINE: _SINGLE_DOMAIN}).items()))


def _study(
    pair: Pair, compared: Results, settings: GraphSettings, runs: Runs, quoted: bool
) -> Iterator[str]:
    yield "## Table IV: by the user's interactions"
    yield markdown(tables.sparsity(pair, compared, quoted))
    yield "## Twins"
    yield markdown(tables.twins(pair, compared))
    if not settings.cross_domain:
        return
    variants = {name: runs.of(pair, model, name) for name, model in _variants(settings).items()}
    yield "## Table III: what each part adds"
    yield markdown(tables.ablation(pair, variants, quoted))
    panels = {name: variants[name][0].representations for name in (_PLAIN, _WHOLE)}
    if len(panels[_WHOLE]):
        path = runs.folder / "representations.png"
        draw_representations(path, panels, pair.domains)
        yield f"## Figure 3\n\n![t-SNE of users' representations]({path})"

"""Turns runs into the paper's tables. A cell is HR@10 / NDCG@10 in percent."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from a2dcdr.data_tools.ragged import Array
from a2dcdr.offline.reproduction import published
from a2dcdr.offline.reproduction.pairs import Pair
from a2dcdr.offline.reproduction.runs import Run, figures
from a2dcdr.offline.reproduction.twins import has_twin

Row: TypeAlias = dict[str, str]
Results: TypeAlias = Mapping[str, Sequence[Run]]  # by model, a run for each seed

OURS, BASELINE = "Ours", "LightGCN"


def markdown(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(n, "") for n in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(values: Sequence[float] | Array, sign: str = "") -> str:
    return " / ".join(f"{value:{sign}.2f}" for value in values)


def _sampled(runs: Sequence[Run], domain: int, rows: Array | slice = slice(None)) -> Array:
    return np.array(figures([run.sampled[domain][rows] for run in runs]))


def _heading(pair: Pair, domain: int) -> Row:
    names = [name.capitalize() for name in pair.domains]
    return {"Pair": " & ".join(names), "Domain": names[domain]}


def comparison(pair: Pair, results: Results, quoted: bool) -> list[Row]:
    """Table II."""
    rows = []
    for domain, name in enumerate(pair.domains):
        row = _heading(pair, domain)
        row |= {model: _cell(_sampled(runs, domain)) for model, runs in results.items()}
        if len(results[OURS]) > 1:
            each = [_sampled([run], domain) for run in results[OURS]]
            row["Deviation"] = _cell(np.std(each, axis=0, ddof=1))
        if quoted and pair.name in published.TABLE_II:
            paper = published.TABLE_II[pair.name][name]
            lead = _sampled(results[OURS], domain) - paper
            row |= {"Paper": _cell(paper), "Ours minus paper": _cell(lead, "+")}
        rows.append(row)
    return rows


def whole_catalogue(pair: Pair, results: Results) -> list[Row]:
    return [
        _heading(pair, domain)
        | {
            m: _cell(figures([run.catalogue[domain] for run in runs]))
            for m, runs in results.items()
        }
        for domain in range(len(pair.domains))
    ]


def ablation(pair: Pair, results: Results, quoted: bool) -> list[Row]:
    """Table III."""
    rows = []
    for variant, runs in results.items():
        names = [name.capitalize() for name in pair.domains]
        row = {"Variant": variant} | {n: _cell(_sampled(runs, i)) for i, n in enumerate(names)}
        if quoted and variant in published.TABLE_III:
            cells = zip(names, published.TABLE_III[variant], strict=True)
            row |= {f"Paper, {name}": _cell(paper) for name, paper in cells}
        rows.append(row)
    return rows


def sparsity(pair: Pair, results: Results, quoted: bool) -> list[Row]:
    """Table IV: the second domain's test rows, by their user's interactions in each domain."""
    limits = published.GROUP_LIMITS
    starts = [1, *(limit + 1 for limit in limits)]
    spans = [*(f"{a}-{b}" for a, b in zip(starts, limits, strict=False)), f">{limits[-1]}"]
    source, target = (np.searchsorted(limits, m.getnnz(1)[pair.tests[1].users]) for m in pair.graph)
    rows = []
    for own, other in itertools.product(range(len(spans)), repeat=2):
        group = (target == own) & (source == other)
        if group.any():
            row = {
                pair.domains[1].capitalize(): spans[own],
                pair.domains[0].capitalize(): spans[other],
                "Test rows": f"{group.sum():,}",
            }
            row |= {model: _cell(_sampled(results[model], 1, group)) for model in (BASELINE, OURS)}
            rows.append(row | ({"Paper": _cell(published.TABLE_IV[own][other])} if quoted else {}))
    return rows


def twins(pair: Pair, results: Results) -> list[Row]:
    """Splits the test rows, and our lead over one domain alone, by whether there is a twin."""
    rows = []
    for domain, test in enumerate(pair.tests):
        twinned = has_twin(pair.graph[domain], pair.graph[1 - domain], test)
        for label, group in [("With a twin", twinned), ("Without", ~twinned)]:
            if group.any():
                scores = {model: _sampled(runs, domain, group) for model, runs in results.items()}
                lead = (scores[OURS] - scores[BASELINE]) * group.mean()
                rows.append(
                    {"Domain": pair.domains[domain].capitalize(), "Test items": label}
                    | {"Share": f"{group.mean():.1%}"}
                    | {model: _cell(values) for model, values in scores.items()}
                    | {f"Points of the lead over {BASELINE}": _cell(lead, "+")}
                )
    return rows

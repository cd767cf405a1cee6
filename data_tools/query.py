"""Builds the one query that turns a piece of a file into values, and finds its bad rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from a2dcdr.data_tools.cells import Cell, among, cell, is_spaced, rounded_id
from a2dcdr.data_tools.header import Wanted, match_header
from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.pieces import Piece, literal
from a2dcdr.errors import UserError
from a2dcdr.log_settings import Layout
from a2dcdr.object_store import Location


@dataclass(frozen=True)
class Rule:
    """How to read a domain's rows. The last of a file's rules takes all the rows that are left."""

    domain: str | None
    layout: Layout
    wanted: Sequence[Wanted]


class Query:
    """`sql` gives a column for each wanted one, then the hashes, then `fault`, `got` and `cells`.

    `fault` is null in a good row, and otherwise a number for `problem`. Where `positive_labels`
    apply, an `event_type` comes before it.
    """

    def __init__(
        self,
        path: Location,
        piece: Piece,
        rules: Sequence[Rule],
        log_format: LogFormat,
        hashes: Mapping[str, Sequence[str]],
    ) -> None:
        self._rules, self._settings = rules, log_format.settings
        self._faults: list[Cell | UserError] = []
        self.default_domain = rules[-1].domain or ""
        names = [column.name for column in rules[0].wanted]
        self.names = [*names, *hashes]
        matches = self._match(path, piece, log_format.features)
        usable = [each for each in matches if not isinstance(each, UserError)]
        self.found = {name for each in usable for name, i in each.items() if i is not None}
        places = [usable[0] if isinstance(each, UserError) else each for each in matches]

        texts, values = [], []
        self._spaced: list[list[str]] = [[] for _ in rules]
        checks: list[list[tuple[Cell, str]]] = [[] for _ in rules]
        for i, name in enumerate(names):
            text, options = f"t{i}", []
            for rule, place, own, spaced in zip(rules, places, checks, self._spaced, strict=True):
                at = place[name]
                column = "" if at is None else piece.header[at]
                found = cell(name, text, f"v{i}", column, rule.layout, log_format, rule.domain)
                options.append(found.value)
                if name in self._settings.list_features and is_spaced(column, rule.layout):
                    spaced.append(name)
                if at is not None or name == "item_id":
                    own.append((found, text))
                if name in ("user_id", "item_id") and not self._settings.scientific_ids:
                    own.append((rounded_id(name, text), text))
            cells = ["''" if p[name] is None else f"tidy(c{p[name]})" for p in places]
            texts.append(f"{'domain' if name == 'domain' else self._by_rule(cells)} AS {text}")
            values.append(f"{self._by_rule(options)} AS v{i}")

        numbers, gots = zip(*map(self._first_fault, matches, checks), strict=True)
        all_texts = ", ".join(f"t{i}" for i in range(len(names)))
        outputs = [f"v{i}" for i in range(len(names))]
        outputs += [
            f"hash({', '.join(outputs[names.index(name)] for name in parts)})"
            for parts in hashes.values()
        ]
        if "label" in names and any(rule.layout.positive_labels for rule in rules):
            label = f"t{names.index('label')}"
            types = [label if rule.layout.positive_labels else "''" for rule in rules]
            outputs.append(f"{self._by_rule(types)} AS event_type")
        used = {i for each in usable for i in each.values() if i is not None}
        lists = {
            i
            for each in usable
            for name, i in each.items()
            if i is not None and name in self._settings.list_features
        }
        # Our own names throughout, so that no column of the file can be taken for one of them.
        self.sql = f"""SELECT {", ".join(outputs)}, {self._by_rule(numbers)} AS fault,
                CASE WHEN fault IS NOT NULL THEN left({self._by_rule(gots)}, 40) END AS got,
                CASE WHEN fault IS NOT NULL THEN concat_ws(',', {all_texts}) END AS cells
            FROM (SELECT *, {", ".join(values)}
            FROM (SELECT domain, {", ".join(texts)}
            FROM (SELECT *, {self._domain(usable[0].get("domain"))} AS domain
            FROM ({piece.select(sorted(used), lists)}))))"""

    def spaced_lists(self, domain: str) -> list[str]:
        """The features that it splits at spaces in that domain's rows."""
        rules = zip(self._rules, self._spaced, strict=True)
        own = (names for rule, names in rules if (rule.domain or "").lower() == domain.lower())
        return next(own, self._spaced[-1])

    def problem(self, fault: int, got: str) -> str:
        """Raises if the row's whole domain cannot be read, which no allowance excuses."""
        found = self._faults[fault]
        if isinstance(found, UserError):
            raise found
        return found.problem(got)

    def _match(
        self, path: Location, piece: Piece, features: Sequence[str]
    ) -> list[dict[str, int | None] | UserError]:
        """A file need not have the columns of a domain of which it has no rows."""
        matches: list[dict[str, int | None] | UserError] = []
        for rule in self._rules:
            wanted = [
                Wanted(each.name, each.spellings, False, each.advice)
                if piece.sparse and each.name in features
                else each
                for each in rule.wanted
            ]
            try:
                matches.append(match_header(path, piece.header, wanted, rule.domain))
            except UserError as error:
                matches.append(error)
        if isinstance(matches[0], UserError) and all(isinstance(m, UserError) for m in matches):
            raise matches[0]
        return matches

    def _domain(self, column: int | None) -> str:
        if column is None:
            return literal(self.default_domain)
        text = f"tidy(c{column})"
        cases = [
            f"WHEN {among(text, [name, *own.values])} THEN {literal(name)}"
            for name, own in self._settings.domains.items()
        ]
        return f"CASE {' '.join(cases)} ELSE {text} END" if cases else text

    def _by_rule(self, options: Sequence[str]) -> str:
        if len(set(options)) == 1:
            return options[0]
        cases = [
            f"WHEN {literal(rule.domain or '')} THEN {option}"
            for rule, option in zip(self._rules[:-1], options, strict=False)
        ]
        return f"CASE domain {' '.join(cases)} ELSE {options[-1]} END"

    def _first_fault(self, match: object, checks: Sequence[tuple[Cell, str]]) -> tuple[str, str]:
        """SQL for the number of a row's first fault, and for the text of the cell that has it."""
        first = len(self._faults)
        if isinstance(match, UserError):
            self._faults.append(match)
            return str(first), "''"
        self._faults += [check for check, _ in checks]
        numbers = " ".join(f"WHEN {c.bad} THEN {first + i}" for i, (c, _) in enumerate(checks))
        texts = " ".join(f"WHEN {check.bad} THEN {text}" for check, text in checks)
        return f"CASE {numbers} END", f"CASE {texts} END"

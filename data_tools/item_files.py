"""Catalogue files: items' features that are kept apart from their events."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a2dcdr.data_tools.bad_rows import Allowance, BadRow, BadRows
from a2dcdr.data_tools.header import setting, wanted_column, wanted_feature
from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.query import Rule
from a2dcdr.data_tools.ragged import begins_run
from a2dcdr.data_tools.scanning import scan, warn_once
from a2dcdr.errors import UserError
from a2dcdr.log_settings import Layout
from a2dcdr.object_store import Location, exists, status


def item_file(
    log_format: LogFormat, domain: str | None, bad_rows: BadRows | None
) -> "ItemFile | None":
    """The catalogue file of a domain, if it has one. It is read once for each `LogFormat`."""
    layout = log_format.settings.layout(domain)
    if layout.catalogue is None or not log_format.item_features:
        return None
    key = layout.model_dump_json()
    if key not in log_format.item_files:
        log_format.item_files[key] = ItemFile(layout.catalogue, layout, log_format, domain)
    if bad_rows:
        bad_rows.add(layout.catalogue, log_format.item_files[key].bad_rows)
    return log_format.item_files[key]


class ItemFile:
    """Without a domain column, its rows serve every domain that is given the file."""

    def __init__(
        self, path: Location, layout: Layout, log_format: LogFormat, domain: str | None
    ) -> None:
        if not exists(path) or status(path).is_folder:
            option = setting("catalogue", domain)
            raise UserError(f"The catalogue {path} is not a file. Name it with {option}=FILE.")
        self.bad_rows: list[BadRow] = []
        self.spaced_lists: list[str] = []
        self._path = path
        self._matched: set[str] = set()
        self._by_domain: dict[str, pa.Table] = {}
        item = wanted_column("item_id", layout, domain)
        wanted = [
            replace(item, spellings=[*item.spellings, "item_id", "id"]),
            replace(wanted_column("domain", layout, None), required=False),
            *(
                replace(wanted_feature(name, layout, domain), required=False)
                for name in log_format.item_features
            ),
        ]
        rules = [Rule(None, layout, wanted)]
        allowance = Allowance(path, log_format.settings.max_bad_share, None)
        tables, found = [], set()
        hashes = {"item_hash": ["item_id"]}
        for batch in scan(path, layout.catalogue_header, rules, log_format, hashes):
            bad = batch.malformed + batch.faults(np.flatnonzero(batch.faulty))
            allowance.spend(bad, int(np.sum(~batch.faulty)))
            self.bad_rows += bad
            tables.append(batch.values.filter(~batch.faulty))
            found |= batch.query.found
            self.spaced_lists = batch.query.spaced_lists("")
        allowance.settle()
        self.features = [name for name in log_format.item_features if name in found]
        if not self.features:
            names = ", ".join(log_format.item_features)
            raise UserError(f"The catalogue {path} has none of the item features: {names}.")
        self._table = pa.concat_tables(tables)

    def items(self, domain: str) -> pa.Table:
        """A domain's items, each once, in the order of their hashes."""
        if domain not in self._by_domain:
            names = pa.array(["", domain.lower()])
            table = self._table.filter(pc.is_in(pc.utf8_lower(self._table["domain"]), names))
            table = table.take(np.argsort(table["item_hash"].to_numpy())).combine_chunks()
            first = begins_run(table["item_hash"].to_numpy())
            again = np.flatnonzero(~first)
            for name in self.features:
                differs = pc.not_equal(table[name].take(again), table[name].take(again - 1))
                if len(items := table["item_id"].take(again).filter(differs)):
                    raise UserError(
                        f'{self._path} gives item "{items[0]}" two values of {name}. Keep one row '
                        "for each item, or add a domain column if they are different items."
                    )
            self._by_domain[domain] = table.filter(first).combine_chunks()
        return self._by_domain[domain]

    def fill(self, events: pa.Table, domain: str) -> pa.Table:
        """Fills the blank features of that domain's events. A value in the log comes first."""
        items, own = self.items(domain), pc.equal(events["domain"], domain)
        if not len(items) or not pc.any(own).as_py():
            return events
        rows = np.searchsorted(items["item_hash"].to_numpy(), events["item_hash"].to_numpy())
        rows = np.minimum(rows, len(items) - 1)
        listed = pc.and_(own, pc.equal(events["item_id"], items["item_id"].take(rows)))
        if pc.any(listed).as_py():
            self._matched.add(domain)
        elif domain not in self._matched:
            warn_once(f'{self._path} lists none of the first items of "{domain}". Check the ids.')
        for name in self.features:
            blank = pc.and_(listed, pc.equal(events[name], ""))
            filled = pc.if_else(blank, items[name].take(rows), events[name])
            events = events.set_column(events.column_names.index(name), name, filled)
        return events

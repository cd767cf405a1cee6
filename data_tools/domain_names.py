"""Keeps a log to two domains, each with one spelling."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from a2dcdr.data_tools.log_format import LogFormat
from a2dcdr.data_tools.ragged import Array
from a2dcdr.data_tools.schema import unknown_domain


class DomainNames:
    """The model's names, or else those that the user gave, or else the first rows' commonest."""

    def __init__(self, log_format: LogFormat, given: Iterable[str | None]) -> None:
        self._of_model = bool(log_format.domains)
        self._ignored = {name.lower() for name in log_format.settings.ignored_domains}
        self.names = list(log_format.domains)
        for name in (*log_format.settings.domains, *given):
            if name is not None:
                self.admit(name)

    def admit(self, text: str) -> str | None:
        """The name that `text` is a spelling of, unless it is of a third or an ignored domain."""
        if text in self.names:
            return text
        for name in self.names:
            if name.lower() == text.lower():
                return name
        if len(self.names) >= 2 or text.lower() in self._ignored:
            return None
        self.names.append(text)
        return text

    def respell(self, column: pa.ChunkedArray, good: Array) -> tuple[pa.Array, Array]:
        """Each row's domain, null if it is not one of the two, and a mask of the ignored rows."""
        encoded = column.combine_chunks().dictionary_encode()
        texts, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        counts = np.bincount(indices[good], minlength=len(texts))
        names: list[str | None] = [None] * len(texts)
        for i in sorted(np.flatnonzero(counts), key=lambda i: -counts[i]):
            names[i] = self.admit(texts[i])
        ignored = np.array([text.lower() in self._ignored for text in texts], dtype=bool)
        return pa.array(names, pa.string()).take(indices), ignored[indices]

    def problem(self, text: str) -> str:
        advice = (
            f" Leave its rows out with --set ignored_domains={text[:80]}, or count them to a "
            f"domain with --set domains.NAME.values={text[:80]}."
        )
        if self._of_model:
            return f"{unknown_domain(text, self.names)}{advice}"
        first, second = self.names
        return (
            f'expected two domains, "{first}" and "{second}", got a third, "{text[:80]}".{advice}'
        )

import tempfile
from pathlib import Path

from a2dcdr.data_tools.ragged import Array
from a2dcdr.embedding_store.address import open_store
from a2dcdr.embedding_store.row_cache import RowCache
from a2dcdr.model.upgrade import upgraded
from a2dcdr.serving.calls import Calls
from a2dcdr.serving.engine import Engine
from a2dcdr.serving.options import CACHE_MEGABYTES
from a2dcdr.serving.tensors import Tensor


class Ranker(Calls):
    """Scores in this process, as the service would. It keeps to one version. Safe across threads.

    Args:
        version: Default: the serving one.
        store: A URL, or "files". Default: the root's own.
    """

    def __init__(
        self, root: str | Path, version: int | None = None, store: str | None = None
    ) -> None:
        opened = upgraded(root)
        self.version = version or opened.serving()
        files, cache = opened.version(self.version), RowCache(CACHE_MEGABYTES << 20)
        self._store = open_store(opened, opened.manifest(), store, cache)
        self._scratch = tempfile.TemporaryDirectory()
        self._engine = Engine(files, self._store, Path(self._scratch.name))

    def _call(self, signature: str, inputs: dict[str, Array]) -> dict[str, Array]:
        tensors = {
            name: Tensor("string" if v.dtype == object else "integer", v.shape, v.ravel().tolist())
            for name, v in inputs.items()
        }
        return self._engine.call(signature, tensors)

    def close(self) -> None:
        self._store.close()
        self._scratch.cleanup()

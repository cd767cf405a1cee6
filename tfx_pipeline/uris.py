"""The check of what is about to be written into an exported file or ML Metadata."""

import re
from collections.abc import Iterable

from a2dcdr.object_store import checked


def check_uris(places: Iterable[object]) -> None:
    """Refuses a URI that has credentials or cannot be used, even one that follows `DOMAIN=`."""
    for place in places:
        if uri := re.search(r"\w+://.*", str(place)):
            checked(uri[0])

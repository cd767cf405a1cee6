"""Vertex's first task: deletes earlier runs' artifacts, which hold copies of users' events."""

import sys

from a2dcdr.steps.publishing import holding

if __name__ == "__main__":
    with holding(sys.argv[1]) as root:
        root.discard_artifacts()

"""Vertex's last task: fails the job if the artifact that ended the run holds a refusal."""

import sys

from a2dcdr.tfx_pipeline.artifacts import read_outcome

if __name__ == "__main__":
    outcome = read_outcome(sys.argv[1])
    if outcome.version is None and outcome.gate["outcome"] != "nothing_new":
        sys.exit("Not published ({outcome}): {reason}.".format(**outcome.gate))

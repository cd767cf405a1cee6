import subprocess
import sys

import numpy as np
import pytest

from a2dcdr.model.strategy import mirrored, shared
from a2dcdr.model.trainer import Trainer
from tests.model.test_objective import ROWS, make_model, step, users


def scored_times(parts):
    return [part.timestamp[part.scored].tolist() for part in parts]


def test_replicas_score_even_shares_of_the_events_from_whole_timelines():
    timelines = users((9, 9), (1, 0), (2, 0))
    timelines = timelines.scoring(np.arange(27) >= 2)
    parts = shared(timelines, 3)
    assert list(map(len, scored_times(parts))) == [9, 8, 8]
    assert np.concatenate(scored_times(parts)).tolist() == scored_times([timelines])[0]
    assert [part.offsets.tolist() for part in parts] == [[0, 20], [0, 20], [0, 20, 23, 27]]


def test_no_replica_is_left_without_an_event():
    timelines = users((3, 3)).scoring(np.arange(8) == 4)
    assert scored_times(shared(timelines, 3)) == scored_times([timelines]) * 3


@pytest.mark.scale
def test_two_replicas_take_the_steps_of_one_device():
    line = [sys.executable, "-m", "tests.on_two_devices", "tests.model.test_strategy"]
    subprocess.run(line, check=True)


def compare_with_one_device():
    """Without dropout and the auxiliary losses, which each replica has of its own."""
    losses = ("alignment", "disentanglement", "reconstruction")
    flags = {"training__dropout": 0} | {f"losses__{name}": 0 for name in losses}
    description = make_model((True, True), **flags).description
    one, two = Trainer(description, ROWS), Trainer(description, ROWS, mirrored())
    two.restore(one.state())
    for number in range(12):
        timelines = users((20, number), (number % 3, 4))
        one.step(step(timelines))
        two.step(*map(step, shared(timelines, 2)))
    expected, found = (each.state() | dict(each.rows.state()) for each in (one, two))
    assert found.keys() == expected.keys()
    del expected["spikes/usual_norm:0"]  # That is of a replica's own part of the gradient.
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=1e-5, err_msg=name)


if __name__ == "__main__":
    compare_with_one_device()

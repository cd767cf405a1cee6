import logging

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a2dcdr
from a2dcdr.embedding_store.root import Root
from a2dcdr.steps.validation import best_epoch, has_peaked, logit_correction
from tests.fixtures import FLAGS, SETTINGS, command


@pytest.mark.parametrize("killed_after", ["Epoch 2", "Refitting"])
def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(
    log, root, tmp_path, caplog, killed_after
):
    flags = [f"--set={name}={value}" for name, value in FLAGS.items()]
    with command("fit", log, "--root", tmp_path, *flags, background=True) as process:
        assert any(line.startswith(killed_after) for line in process.stderr)
        process.kill()
    assert Root(tmp_path).status()["serving"] is None

    with caplog.at_level(logging.INFO, "a2dcdr"):
        a2dcdr.fit(log, tmp_path, SETTINGS)
    assert "Resuming" in caplog.text
    assert "Epoch 1:" not in caplog.text
    resumed, unbroken = (
        list(Root(p).version(1).table("rows").scan("values")) for p in (tmp_path, root)
    )
    np.testing.assert_equal(resumed, unbroken)
    assert not list(tmp_path.glob("*checkpoint*"))


def test_tensorboard_gets_each_loss_term_and_the_validation_auc(root):
    [folder] = root.glob("tensorboard/*/search")
    tags = EventAccumulator(str(folder)).Reload().Tags()["tensors"]
    losses = ["click", "alignment", "disentanglement", "reconstruction"]
    assert {*(f"loss/{name}" for name in losses), "validation/auc/video"} <= set(tags)


def test_the_search_ends_two_epochs_after_the_last_real_gain_or_one_on_a_large_log():
    qualities = [0.6, 0.7, 0.69, 0.71, 0.7101, 0.7]
    assert [has_peaked(qualities[:n], 1000) for n in range(1, 7)] == [False] * 5 + [True]
    assert [has_peaked(qualities[:n], 10**6) for n in range(1, 4)] == [False, False, True]
    assert best_epoch(qualities) == 4


def test_the_correction_recovers_a_shift_of_the_logits():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 1, 200_000)
    labels = random.logistic(size=len(logits)) < logits + 0.1
    assert logit_correction(labels, 1 / (1 + np.exp(-logits))) == pytest.approx(0.1, abs=0.02)

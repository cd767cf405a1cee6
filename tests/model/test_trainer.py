import numpy as np

from a2dcdr.model.trainer import Trainer
from tests.model.test_objective import ROWS, make_model, step, users


def test_the_served_weights_are_the_weighted_mean_of_every_steps_weights():
    trainer = Trainer(make_model().description, ROWS)
    rows, history = np.arange(ROWS), []
    for number in range(1, 21):
        trainer.step(step(users((number % 7, number % 3))))
        history.append([trainer.rows(rows), trainer.model.network.encoder.hidden_kernel.numpy()])
    weights = [number * (number + 1) for number in range(1, 21)]
    served = [trainer.served_rows(rows, "float32"), trainer.served.encoder.hidden_kernel]
    for mean, values in zip(served, zip(*history, strict=True), strict=True):
        assert np.abs(mean - values[-1]).max() > 1e-4
        np.testing.assert_allclose(mean, np.average(values, 0, weights), atol=1e-6)
    assert len(trainer.state()) == len(trainer._variables())

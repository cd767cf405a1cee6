import numpy as np

from a2dcdr.model.trainer import Trainer
from tests.model.test_objective import ROWS, make_model, step, users


def test_the_served_weights_are_the_weighted_mean_of_every_steps_weights():
    trainer = Trainer(make_model().description, ROWS)
    watched = [trainer.model.rows.values, trainer.model.network.encoder.hidden_kernel]
    history = []
    for number in range(1, 21):
        trainer.step(step(users((number % 7, number % 3))))
        history.append([variable.numpy() for variable in watched])
    trainer.settle()
    weights = [number * (number + 1) for number in range(1, 21)]
    watched[1] = trainer.served.encoder.hidden_kernel
    for variable, values in zip(watched, zip(*history, strict=True), strict=True):
        assert np.abs(variable - values[-1]).max() > 1e-4
        np.testing.assert_allclose(variable, np.average(values, 0, weights), atol=1e-6)
    assert len(trainer.state()) == len(trainer._variables())

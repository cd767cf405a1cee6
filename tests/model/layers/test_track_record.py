import numpy as np
import pytest
import tensorflow as tf

from a2dcdr.model.layers import TrackRecord


@pytest.mark.parametrize("cross_domain", [True, False])
def test_the_logit_follows_the_counts_of_visible_events_with_the_candidates_value(cross_domain):
    keys = [[[[7], [7], [9], [7]]], [[[7], [9], [9], [9]]]]
    label = [[[1, 1, 0, 0]], [[0, 1, 1, 1]]]
    visible = [[[[True, True, True, False]]]] * 2
    inputs = [*map(tf.constant, (keys, label, visible, [[[7], [8]]], [[0, 0]]))]
    layer = TrackRecord(cross_domain)
    layer(*inputs)
    kernel = np.zeros(layer.kernel.shape)
    kernel[0, :, 1, 0] = 1 / 12
    layer.set_weights([kernel])
    own, other = (2 - 2 * 3 / 5) / (2 + 3), (0 - 1 * 3 / 5) / (1 + 3)
    np.testing.assert_allclose(layer(*inputs), [[own + cross_domain * other, 0]], atol=1e-6)

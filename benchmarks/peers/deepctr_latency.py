"""The time of DeepCTR BST's compiled forward pass on one user's 1,000 candidates."""

import time

import deepctr_bst
import numpy as np
from deepctr_bst import Examples, build_model, tf
from protocol import argument_parser, read_log

_CANDIDATES = 1000
_CALLS = 20


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--width", type=int, required=True)
    parser.add_argument("--history", type=int, required=True)
    arguments = parser.parse_args()
    deepctr_bst.WIDTH = arguments.width
    examples = Examples(read_log(arguments, needs_evaluation=False), arguments.history)
    model = build_model(examples, 1, arguments.seed)
    forward = tf.function(lambda inputs: model(inputs, training=False), autograph=False)
    inputs = examples.inputs(np.full(_CANDIDATES, examples.log.train_size - 1))
    inputs["item_id"] = (
        np.arange(_CANDIDATES, dtype=np.int32) % examples.vocabulary_sizes["item_id"]
    )
    tensors, seconds = tf.nest.map_structure(tf.constant, inputs), []
    for _ in range(_CALLS + 2):
        start = time.perf_counter()
        forward(tensors).numpy()
        seconds.append(time.perf_counter() - start)
    np.savez(arguments.out, milliseconds=1000 * np.array(seconds[2:]))


if __name__ == "__main__":
    main()

"""DeepCTR's Behavior Sequence Transformer over the user's earlier events in both domains."""

import math
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from protocol import Floats, Integers, Log, argument_parser, read_log, timelines, write_scores

# Both must precede the imports below. DeepCTR needs Keras 2, and on import it would ask PyPI for
# its newest version: `deepctr.utils` holds nothing but that check.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
sys.modules["deepctr.utils"] = ModuleType("deepctr.utils")
vars(sys.modules["deepctr.utils"])["check_version"] = lambda version: None

import tensorflow as tf  # noqa: E402
import tf_keras as keras  # noqa: E402
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat  # noqa: E402
from deepctr.models import BST  # noqa: E402

WIDTH = 64
HISTORY = 50

# Chosen on KuaiRand's 2022-05-04 in 29 runs with 16 events of history: learning rate 1e-3 to 1e-2,
# batch 128 to 1,024, 1 to 5 epochs, L2 1e-5 to 1e-3, initial deviation 1e-4 to 0.05, and 2 or 8
# heads (a tie, and 2 is faster). Dropout, a user embedding and mean-pooled feedback lowered AUC.
LEARNING_RATE = 3e-3
BATCH_SIZE = 1024
EPOCHS = 3
HEADS = 2
EMBEDDING_L2 = 1e-4
EMBEDDING_STDDEV = 0.05

AGE_BUCKETS = 26
WARM_UP_STEPS = 10
THROUGHPUT_SECONDS = 20

Inputs = dict[str, NDArray[np.int32] | NDArray[np.float32]]


class Examples:
    """Builds DeepCTR's inputs. Code 0 is padding, and 1 is a value that training never saw."""

    def __init__(self, log: Log, history: int) -> None:
        self.log = log
        self.history = history
        self.users = timelines(log, "user_id")
        self.codes = {
            name: np.where(np.isin(codes, codes[: log.train_size]), codes + 2, 1)
            for name, codes in log.codes.items()
            if name != "user_id"
        }
        self.vocabulary_sizes = {name: int(codes.max()) + 1 for name, codes in self.codes.items()}
        self.vocabulary_sizes |= {"feedback": 4, "age": AGE_BUCKETS + 2}

    def inputs(self, events: Integers) -> Inputs:
        """Returns the events with their histories, newest first so that position is recency."""
        log, users = self.log, self.users
        position = users.stop[events, None] - 1 - np.arange(self.history)  # [events, history]
        present = position >= users.start[events, None]
        past = users.order[position.clip(0)]
        seconds = (log.timestamp[events, None] - log.timestamp[past]).clip(0) / 1000
        tokens = {name: codes[past] for name, codes in self.codes.items()}
        tokens["feedback"] = log.label[past] + 2
        tokens["age"] = np.log2(1 + seconds).clip(max=AGE_BUCKETS - 1) + 2

        columns = {name: codes[events] for name, codes in self.codes.items()}
        # BST wants the same fields on the candidate as on the history.
        columns["feedback"] = columns["age"] = np.ones_like(events)
        columns["seq_length"] = present.sum(axis=1)
        columns |= {f"hist_{name}": values * present for name, values in tokens.items()}
        inputs: Inputs = {name: values.astype(np.int32) for name, values in columns.items()}
        inputs["log_length"] = np.log1p(columns["seq_length"]).astype(np.float32)
        return inputs


def build_model(examples: Examples, steps: int, seed: int) -> keras.Model:
    """Returns a compiled BST whose tokens, the fields' embeddings side by side, are WIDTH wide."""
    sizes = examples.vocabulary_sizes
    widths = dict.fromkeys(sizes, WIDTH // (len(sizes) + 1))
    widths["item_id"] += WIDTH - sum(widths.values())
    fields = {
        name: SparseFeat(
            name,
            size,
            widths[name],
            embeddings_initializer=keras.initializers.RandomNormal(
                stddev=EMBEDDING_STDDEV, seed=seed * len(sizes) + index
            ),
        )
        for index, (name, size) in enumerate(sizes.items())
    }
    sequences = [field._replace(name=f"hist_{name}") for name, field in fields.items()]
    columns = [
        *fields.values(),
        *(
            VarLenSparseFeat(field, examples.history, length_name="seq_length")
            for field in sequences
        ),
        DenseFeat("log_length"),
    ]
    model = BST(columns, list(fields), att_head_num=HEADS, l2_reg_embedding=EMBEDDING_L2, seed=seed)
    # DeepCTR starts its learned positions as sinusoids times sqrt(WIDTH), which drown the tokens.
    for weight in model.weights:
        if "lookup_table" in weight.name:
            weight.assign(tf.zeros_like(weight))
    schedule = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, steps)
    model.compile(keras.optimizers.legacy.Adam(schedule), "binary_crossentropy")
    return model


def train(
    model: keras.Model, examples: Examples, batches: Iterator[Integers], seconds: float = math.inf
) -> float:
    """Trains until the batches or the seconds run out, and returns impressions per second.

    Only the compiled steps after the warm-up are timed: building their inputs is not.
    """
    step = tf.function(model.train_step, autograph=False)
    impressions, elapsed = 0, 0.0
    for number, events in enumerate(batches):
        batch = examples.inputs(events), examples.log.label[events].astype(np.float32)
        tensors = tf.nest.map_structure(tf.constant, batch)
        started = time.perf_counter()
        step(tensors)["loss"].numpy()
        if number >= WARM_UP_STEPS:
            elapsed += time.perf_counter() - started
            impressions += len(events)
        if elapsed >= seconds:
            break
    return impressions / elapsed if impressions else math.nan


def shuffled_batches(size: int, batch_size: int, seed: int) -> Iterator[Integers]:
    """Yields full batches without end, so that the step is traced for one shape only."""
    random = np.random.default_rng(seed)
    while True:
        yield from random.permutation(size)[: size - size % batch_size].reshape(-1, batch_size)


def predict(model: keras.Model, examples: Examples) -> Floats:
    """Scores the evaluation events."""
    events = np.arange(examples.log.train_size, len(examples.log.row))
    batches = np.array_split(events, math.ceil(len(events) / 512))
    scores = [model(examples.inputs(batch), training=False) for batch in batches]
    return np.concatenate(scores, dtype=np.float64).ravel()


def main() -> None:
    """Trains on the events before the date and scores the rest, or only times the training."""
    parser = argument_parser(__doc__)
    parser.add_argument("--batch-size", type=int, default=BATCH_SIZE)
    parser.add_argument("--history", type=int, default=HISTORY, help="earlier events per example")
    parser.add_argument(
        "--throughput-only",
        action="store_true",
        help=f"train for {THROUGHPUT_SECONDS} s and write only impressions_per_second",
    )
    arguments = parser.parse_args()
    if min(arguments.batch_size, arguments.history) < 1:
        parser.error("expected --batch-size and --history of at least 1")
    log = read_log(arguments, needs_evaluation=not arguments.throughput_only)
    examples = Examples(log, arguments.history)
    batch_size = min(arguments.batch_size, log.train_size)
    steps = EPOCHS * (log.train_size // batch_size)
    batches = shuffled_batches(log.train_size, batch_size, arguments.seed)

    keras.utils.set_random_seed(arguments.seed)
    started = time.perf_counter()
    model = build_model(examples, steps, arguments.seed)
    if arguments.throughput_only:
        rate = train(model, examples, batches, THROUGHPUT_SECONDS)
        np.savez(arguments.out, impressions_per_second=rate)
        return
    rate = train(model, examples, islice(batches, steps))
    seconds = time.perf_counter() - started
    ctr = predict(model, examples)
    write_scores(arguments.out, log, ctr, train_seconds=seconds, impressions_per_second=rate)


if __name__ == "__main__":
    main()

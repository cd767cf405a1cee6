"""Shape checks for the layers' inputs."""

import tensorflow as tf


def check_shapes(layer: str, **expected: tuple[tf.Tensor, str]) -> None:
    """Checks tensors against named axes: `users=(users, "batch width")`. Equal names must agree."""
    sizes: dict[str, int] = {}
    for tensor, axes in expected.values():
        names = axes.split()
        if len(tensor.shape) != len(names) or any(
            size is not None and sizes.setdefault(name, size) != size
            for name, size in zip(names, tensor.shape, strict=True)
        ):
            wanted = (f"{key} [{', '.join(axes.split())}]" for key, (_, axes) in expected.items())
            given = (f"{key} {list(tensor.shape)}" for key, (tensor, _) in expected.items())
            raise ValueError(f"{layer} expected {' and '.join(wanted)}, got {' and '.join(given)}.")

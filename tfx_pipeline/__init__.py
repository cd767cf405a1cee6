"""The TFX pipeline: thin components over the shared steps. Only this folder imports TFX or Beam."""

from importlib.util import find_spec

import a2dcdr.model  # noqa: F401  It chooses Keras 2, which must happen before TFX loads Keras.
from a2dcdr.errors import UserError
from a2dcdr.quiet import quieten_tfx

if find_spec("tfx") is None:
    raise UserError(
        "The TFX pipeline is not installed. Install a2dcdr with its [pipeline] extra, "
        "or use fit, which takes the same arguments."
    )
quieten_tfx()

"""Maps the top-level folders into the one import name `a2dcdr`.

A top-level package called `model` would collide with users' own `model.py`. The rest of the
project's metadata is in pyproject.toml.
"""

from setuptools import find_namespace_packages, setup

FOLDERS = [
    "cli",
    "data_tools",
    "embedding_store",
    "evaluation",
    "model",
    "offline",
    "serving",
    "steps",
    "tfx_pipeline",
]

package_dir = {"a2dcdr": "core"} | {f"a2dcdr.{folder}": folder for folder in FOLDERS}
subpackages = [
    f"a2dcdr.{folder}.{name}" for folder in FOLDERS for name in find_namespace_packages(folder)
]

setup(
    packages=[*package_dir, *subpackages],
    package_dir=package_dir,
    package_data={
        "a2dcdr": ["py.typed"],
        "a2dcdr.evaluation": ["templates/*"],
        "a2dcdr.tfx_pipeline": ["templates/*"],
    },
)

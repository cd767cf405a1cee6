"""The containers in which Kubeflow or Vertex runs the components."""

from collections.abc import Mapping
from dataclasses import dataclass

from a2dcdr.embedding_store.address import PASSWORD_VARIABLE
from a2dcdr.errors import UserError


@dataclass(frozen=True)
class Resources:
    cpus: int
    memory: int  # GB
    gpus: int = 0
    gpu_type: str | None = None


@dataclass(frozen=True)
class Pods:
    image: str
    usual: Resources
    trainer: Resources
    variables: Mapping[str, str]
    claims: Mapping[str, str]  # by folder
    secrets: Mapping[str, str]  # SECRET/KEY by variable, or SECRET by folder

    def __post_init__(self) -> None:
        if PASSWORD_VARIABLE in self.variables:
            raise UserError(
                f"--env would write the password down. Use --secret {PASSWORD_VARIABLE}=SECRET/KEY."
            )

    def resources(self, component: str) -> Resources:
        return self.trainer if component == "Trainer" else self.usual

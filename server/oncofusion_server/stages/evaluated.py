"""What evaluation gives, under either regime."""

from dataclasses import dataclass, field

from oncofusion_server.results import Validation

Validations = dict[str, Validation]  # by model


@dataclass(frozen=True)
class Evaluated:
    internal: Validations  # the folds, at the sites that they hold out
    external: Validations  # the released model, at the external sites
    cohort_marks: list[str] = field(default_factory=list)

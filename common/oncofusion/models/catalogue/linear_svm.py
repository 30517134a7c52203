"""A linear support vector machine, with the squared hinge loss."""

from torch import Tensor

from oncofusion.models.catalogue.logistic import Logistic
from oncofusion.models.declaration import Declaration, Released


class LinearSvm(Logistic):
    declaration = Declaration((Released.WEIGHT_UPDATES,))

    def detection_losses(self, logit: Tensor, cancer: Tensor) -> Tensor:
        return (1 - (2 * cancer - 1) * logit).relu().square()

    def best_guess(self, log_odds: Tensor) -> Tensor:
        return (log_odds / 2).tanh()


MODEL = LinearSvm

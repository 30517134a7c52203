"""CancerA1DE: each marker may depend on one other."""

from oncofusion.models.sums.dependence import Dependence


class A1de(Dependence):
    parents, most_markers = 1, 24


MODEL = A1de

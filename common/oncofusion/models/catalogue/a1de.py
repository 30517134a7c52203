"""CancerA1DE: each marker may depend on one other."""

from oncofusion.models.sums.dependence import Dependence


class A1de(Dependence):
    parents = 1
    most_markers = 24


MODEL = A1de

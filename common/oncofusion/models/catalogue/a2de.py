"""CancerA2DE: each marker may depend on two others."""

from oncofusion.models.sums.dependence import Dependence


class A2de(Dependence):
    parents = 2
    most_markers = 9


MODEL = A2de

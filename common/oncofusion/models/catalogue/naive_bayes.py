"""Naive Bayes on discretised markers: the estimator with no dependence."""

from oncofusion.models.sums.dependence import Dependence


class NaiveBayes(Dependence):
    parents = 0
    most_markers = 100


MODEL = NaiveBayes

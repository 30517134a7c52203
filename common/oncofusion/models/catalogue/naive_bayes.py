"""Naive Bayes on discretised markers: the estimator with no dependence."""

from oncofusion.models.sums.dependence import Dependence


class NaiveBayes(Dependence):
    parents, most_markers = 0, 100


MODEL = NaiveBayes

"""Naive Bayes on discretised markers: the estimator with no dependence."""

from oncofusion.models.programs.dependence import Dependence


class NaiveBayes(Dependence):
    parents, most_markers = 0, 100


MODEL = NaiveBayes

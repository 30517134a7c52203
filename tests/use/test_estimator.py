"""The classifier against scikit-learn's own contracts."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from oncofusion import OncoFusionClassifier


@parametrize_with_checks([OncoFusionClassifier(rounds=4, members=2, width=4, learning_rate=0.05)])
def test_contracts(estimator, check):
    check(estimator)

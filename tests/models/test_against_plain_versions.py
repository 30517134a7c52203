"""Each federated method against a plain version on the pooled rows, tested on new patients."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
import torch
from lightgbm import LGBMClassifier
from scipy.special import logsumexp
from scipy.stats import entropy, ranksums
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LassoLarsIC, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

import oncofusion
from oncofusion.models.build import build_model
from oncofusion.models.sums import statistics
from oncofusion.preprocessing.names import Panel
from oncofusion.study.plan import PRESETS
from oncofusion_sim.direct import pooled_rows
from support.helpers import real_data
from support.plain_torch import PlainOncoFusion
from support.pooled_a1de import figures
from support.published_cases import run_case

pytestmark = pytest.mark.xdist_group("models")
# Four sites each fit a tree to a quarter of the rows.
XGBOOST = XGBClassifier(max_depth=4, n_estimators=80, num_parallel_tree=4, subsample=0.25, n_jobs=1)


def library(estimator):
    def fit(recipe, x, y, new):
        estimator.fit(x, y)
        return (
            estimator.predict_proba(new)[:, 1]
            if hasattr(estimator, "predict_proba")
            else estimator.decision_function(new)
        )

    return fit


def cancerseek(recipe, x, y, new):
    places = Panel(recipe.markers()).locate(["TP53", "CEA", "CA-125", "OPN", "HE4"])[0]
    x, new = (np.hstack(recipe.raw(part))[:, places] for part in (x, new))
    cuts = np.quantile(x[y == 0], 0.95, axis=0)
    x, new = (part * (part > cuts * [0, 1, 1, 1, 1]) / x.std(axis=0) for part in (x, new))
    return LogisticRegression(alpha=1e-4, max_iter=1000).fit(x, y).decision_function(new)


def cdai(recipe, x, y, new):
    references = [np.sort(np.log(block + 1e-6)).mean(axis=0) for block in recipe.raw(x)]
    x, new = (
        np.hstack(
            [
                own[block.argsort().argsort()]
                for own, block in zip(references, recipe.raw(part), strict=True)
            ]
        )
        for part in (x, new)
    )
    pls = PLSRegression(6).fit(x, y)
    return (
        LogisticRegression(class_weight="balanced")
        .fit(pls.transform(x), y)
        .decision_function(pls.transform(new))
    )


def radmc(recipe, x, y, new):
    scores, ends = [], np.cumsum([len(part.scaling.markers) for part in recipe.modalities.values()])
    for columns in np.split(np.arange(ends[-1]), ends[:-1]):
        kept = columns[ranksums(x[y == 0][:, columns], x[y == 1][:, columns]).pvalue < 0.01]
        weights = LassoLarsIC("aic").fit(StandardScaler().fit_transform(x[:, kept]), y).coef_
        weights /= np.abs(weights).max()
        svm = LinearSVC().fit(x[:, kept] * weights, y)
        scores.append([svm.decision_function(part[:, kept] * weights) for part in (x, new)])
    own, others = (np.column_stack(part) for part in zip(*scores, strict=True))
    return LogisticRegression().fit(own, y).decision_function(others)


def plain_cuts(values, y):
    def bits(labels):
        return entropy(np.bincount(labels), base=2)

    candidates = np.unique(values)[:-1][:: 1 + len(np.unique(values)) // 100]
    if not len(candidates):
        return [], 0
    costs = [
        (values <= cut).mean() * bits(y[values <= cut])
        + (values > cut).mean() * bits(y[values > cut])
        for cut in candidates
    ]
    cut, gain = candidates[np.argmin(costs)], bits(y) - min(costs)
    sides = [values <= cut, values > cut]
    delta = (
        np.log2(7)
        - len(set(y)) * bits(y)
        + sum(len(set(y[side])) * bits(y[side]) for side in sides)
    )
    if gain * len(y) <= np.log2(len(y) - 1) + delta:
        return [], 0
    (left, left_gain), (right, right_gain) = (plain_cuts(values[side], y[side]) for side in sides)
    return [*left, cut, *right], gain * len(y) + left_gain + right_gain


@cache
def cuts_of(values, y):
    return plain_cuts(np.array(values), np.array(y))


def dependence(parents, most):
    def fit(recipe, x, y, new):
        found = [cuts_of(tuple(column), tuple(y)) for column in x.T]
        chosen = np.argsort([-gain for _, gain in found])[:most]
        x, new = (
            np.column_stack([np.searchsorted(found[at][0], part[:, at]) for at in chosen])
            for part in (x, new)
        )
        joints, sizes = np.zeros((2, 0, len(new))).tolist(), x.max(axis=0) + 1
        for label, rows in enumerate((x[y == 0], x[y == 1])):
            same = [(new[:, None, at] == rows[:, at]).astype("f4") for at in range(len(chosen))]
            for given in combinations(range(len(chosen)), parents):
                alike = np.prod([np.ones_like(same[0]), *(same[at] for at in given)], axis=0)
                count = alike.sum(axis=1)
                children = (
                    np.log((np.einsum("ij,ij->i", alike, same[at]) + 1 / sizes[at]) / (count + 1))
                    for at in range(len(chosen))
                    if at not in given
                )
                joints[label].append(
                    np.log(count + 0.5 / sizes[list(given)].prod()) + sum(children)
                )
        return logsumexp(joints[1], axis=0) - logsumexp(joints[0], axis=0)

    return fit


def single_marker(recipe, x, y, new):
    leads = np.array([roc_auc_score(y, column) - 0.5 for column in x.T])
    best = np.argmax(np.abs(leads))
    return np.sign(leads[best]) * new[:, best]


FOREST = RandomForestClassifier(min_samples_leaf=5, random_state=0)
STACK = StackingClassifier(
    [
        ("logistic", LogisticRegression(max_iter=1000)),
        ("svm", SVC()),
        ("forest", FOREST),
        ("xgboost", XGBOOST),
    ],
    cv=3,
)

PLAIN = {
    "single_marker": single_marker,
    "stacking": library(STACK),
    "logistic": library(LogisticRegression(max_iter=1000)),
    "linear_svm": library(LinearSVC()),
    "svm": library(SVC()),
    "random_forest": library(FOREST),
    "xgboost": library(XGBOOST),
    "lightgbm": library(
        LGBMClassifier(
            num_leaves=16,
            n_estimators=320,
            learning_rate=0.075,
            subsample=0.25,
            subsample_freq=1,
            reg_lambda=1,
            n_jobs=1,
            verbose=-1,
        )
    ),
    "cancerseek": cancerseek,
    "naive_bayes": dependence(0, 100),
    "a1de": dependence(1, 24),
    "a2de": dependence(2, 9),
    "cdai": cdai,
    "radmc": radmc,
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.thorough
def test_about_as_good_as_the_plain_version(name, federation):
    (model, weights), test, recipe = federation.trained(name), federation.test, federation.recipe
    rows = pooled_rows([site.balanced(recipe) for site in federation.sites])
    members = [rows.inner_fold != member for member in range(3)]
    table, new = rows.inputs.matrix(), test.inputs.matrix()
    plain = np.mean(
        [PLAIN[name](recipe, table[own], rows.cancer[own], new) for own in members], axis=0
    )
    found, expected = (
        roc_auc_score(test.cancer, scores)
        for scores in (model.score(weights, test.inputs).logit.mean(axis=0), plain)
    )
    print(f"{name}: {found:.3f} against {expected:.3f}")
    # Cuts and trees jump with a few rows, so one draw of these varies by 0.012 either way.
    margin = 0.025 if name in ("naive_bayes", "a1de", "a2de", "lightgbm", "xgboost") else 0.01
    assert found >= expected - margin
    if name in PRESETS["published"]["models"]:  # a comparator may also beat its library's defaults
        assert found <= expected + margin


@pytest.mark.thorough
def test_earlysignal_is_within_a_hundredth_of_xgboost_on_methylation(federation):
    """On so weak a signal, a few rows move either AUROC by 0.02. So each averages four samples."""
    recipe, test = federation.recipe, federation.test
    model = build_model("earlysignal", federation.plan, recipe)
    rng = np.random.default_rng(0)
    new = np.nan_to_num(test.inputs.scores[0])
    found, expected = np.zeros((2, len(test.cancer)))
    for _ in range(4):
        sites = [site[rng.random(len(site.cancer)) < 0.9] for site in federation.sites]
        found += model.score(federation.train(model, sites), test.inputs).logit.mean(axis=0)
        rows = pooled_rows([site.balanced(recipe) for site in sites])
        for own in (rows[rows.inner_fold != member] for member in range(3)):
            plain = XGBOOST.fit(np.nan_to_num(own.inputs.scores[0]), own.cancer)
            expected += plain.predict(new, output_margin=True)
    assert roc_auc_score(test.cancer, found) == pytest.approx(
        roc_auc_score(test.cancer, expected), abs=0.01
    )


def test_the_network_is_the_plain_pytorch_one(federation):
    model, weights = federation.trained("oncofusion:network_alone")
    network, inputs = model.network, federation.test.inputs
    inputs = inputs[~np.isnan(np.hstack(inputs.scores)).any(axis=1)]
    inputs = replace(inputs, quality=np.ones_like(inputs.quality))
    tables = [torch.from_numpy(codes) for codes in network.encode(inputs)]
    settings = network.plan.network
    outputs = 1 + len(federation.recipe.origins)
    plain = PlainOncoFusion(
        [table[0].numel() for table in tables], outputs, settings.width, settings.heads
    )
    twins = {"auxiliary": plain.auxiliary, "score": plain.score, "attention": plain.attention}
    twins |= {"mix": plain.mix, "heads": plain.out}
    for name, modules in (
        ("encoder", plain.first),
        ("token", plain.second),
        ("linear", plain.linear),
    ):
        twins |= {f"{name} {at}": module for at, module in enumerate(modules)}
    layers = network.layers(torch.tensor(weights))
    for name, module in twins.items():
        module.load_state_dict(
            {"weight": layers.weight[name][0], "bias": layers.bias[name][0, :, 0]}
        )
    expected = plain(tables, dropout=0)[0][:, 0].detach()
    np.testing.assert_allclose(model.score(weights, inputs).logit[0], expected, atol=1e-4)


def test_the_second_stage_of_cdai_finds_origins(federation):
    (model, weights), test = federation.trained("cdai"), federation.test
    guesses = np.argsort(-model.score(weights, test.inputs).origin.mean(axis=0))[:, :2]
    assert (guesses == test.origin[:, None]).any(axis=1)[
        test.origin >= 0
    ].mean() > 0.5  # a third by chance


@pytest.mark.parametrize("statistic", [statistics.histograms, statistics.joint_counts])
def test_a_lone_patient_in_a_cell_does_not_show(statistic):
    def counts(last):
        cells = np.array([[0, 0]] * 20 + [[1, 1]] * 9 + [[4, 4]] * 7 + [last], float)
        trains, secret = np.ones((1, 37), bool), np.random.default_rng(0)
        rows = statistics.QueriedRows(cells[None], np.zeros(37, int), 2, trains, 5, secret)
        if statistic is statistics.histograms:
            return statistic(rows, np.arange(5) + 0.5, np.zeros(1))
        return statistic(rows, np.array([6, 2]))

    assert counts([2, 3]).sum() == pytest.approx(
        37 * (2 if statistic is statistics.histograms else 1)
    )
    np.testing.assert_allclose(counts([2, 3]), counts([3, 2]))


def test_masses_match_within_the_tolerance():
    theirs = ["mz 180.0638", "m/z 180.0700", "300.1000@2.0", "300.1003@7.5"]
    panel = Panel(["m/z 180.0634", "300.1001@7.5"])
    assert panel.locate(theirs, ppm=5)[0].tolist() == [0, -1, -1, 1]
    assert panel.locate(theirs, ppm=0.1)[0].tolist() == [-1] * 4
    assert len(Panel.union([panel.names, theirs], ppm=5).names) == 4


def test_a1de_learns_the_detection_limits_of_the_published_table():
    leaky, fair = figures(real_data("cohorts/cancerseek")).values()
    assert (leaky[0], fair[0]) == pytest.approx((0.993, 0.930), abs=0.01)


@pytest.mark.parametrize(
    ("case", "least"), [("gastric", 0.8), ("motifs", 0.7), ("radiomics", 0.7), ("lung tissue", 0.9)]
)
@pytest.mark.thorough
def test_methods_run_on_data_like_their_papers(case, least, tmp_path):
    study = run_case(real_data("."), case, tmp_path, beside=())
    [model] = study.results.models.values()
    assert (model.external or model).pooled["auroc"].value > least
    if case == "lung tissue":
        assert (
            model.scenarios["dilution/0.5"].value > 0.75 > model.scenarios["dilution/0.001"].value
        )


def test_cancerseek_reaches_about_its_published_sensitivity():
    study = oncofusion.simulate(
        real_data("cohorts/cancerseek"), models=["cancerseek"], validation="cross-validation"
    )
    assert study.results.models["cancerseek"].pooled["curve_sensitivity_99"].value == pytest.approx(
        0.62, abs=0.05
    )

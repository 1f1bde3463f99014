import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from spikelet.sklearn import STDPClassifier, STDPFeatures


@pytest.mark.parametrize("load", [load_digits, load_wine])
@pytest.mark.parametrize(
    "estimator",
    [STDPClassifier(random_state=0), make_pipeline(STDPFeatures(random_state=0), LogisticRegression(max_iter=2000))],
)
def test_estimators_learn_images_and_tables(load, estimator):
    X, X_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=1)
    assert estimator.fit(X, y).score(X_test, y_test) > 0.88


def test_odd_values_do_not_blind_an_estimator():
    X, y = load_digits(return_X_y=True)
    X[0, 10], X[:, 0] = -100, 1000
    assert STDPClassifier(random_state=0).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.8


@pytest.mark.parametrize("kind", [STDPClassifier, STDPFeatures])
def test_estimators_keep_the_conventions(kind):
    estimator = kind(10, n_episodes=400, engine="cpu", random_state=0)
    assert not estimator.__sklearn_tags__().non_deterministic
    check_estimator(estimator, on_skip=None)


def test_a_samples_spikes_do_not_depend_on_its_row(engines):
    X = load_wine().data
    network = STDPFeatures(10, n_episodes=200, random_state=0).fit(X)
    counts, rows = network.transform(X), [100, 3, 100, 177, 0]
    assert len(np.unique(counts[rows], axis=0)) == 4
    for engine in engines:
        np.testing.assert_array_equal(network.set_params(engine=engine).transform(X[rows]), counts[rows])


@pytest.mark.parametrize("features", [49, 50, 200])
def test_classes_that_differ_only_in_size_are_told_apart(features):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).random((400, features)) * (1 + y[:, None])
    assert STDPClassifier(20, random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("learning_rate", value) for value in (-1, 2.0, np.nan, "fast")],
        *[("tuning_curves", value) for value in (-3, 1, 2.5, "none")],
        *[("n_neurons", 0), ("n_neurons", 2.5), ("n_episodes", 0), ("readout", "votes"), ("clip", "no")],
    ],
)
def test_a_faulty_parameter_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        STDPClassifier(**{name: value}).fit(*load_wine(return_X_y=True))


def test_samples_in_another_unit_need_clip():
    X = load_wine().data
    network = STDPFeatures(10, n_episodes=200, random_state=0).fit(X)
    for other in 1000 * X, X / 100, (X - X.mean(0)) / X.std(0):
        with pytest.raises(ValueError, match="clip=True"):
            network.transform(other)
    assert len(np.unique(network.set_params(clip=True).transform(1000 * X), axis=0)) == 1

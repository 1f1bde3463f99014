"""The network of `examples/mnist.toml` as scikit-learn estimators, for images or tables of numbers."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .errors import DiagnosisWarning
from .model import Model
from .results import Results
from .settings import stdp, uniform
from .simulation import Engine, run

# Fewer features than this are too few channels to tell samples apart, so each gets tuning curves.
FEW_FEATURES = 50
# Those of the example, whose images light about this many channels.
TOTAL_RATE, NORM, LIT = 30000.0, 0.08, 125


class _Network(BaseEstimator):
    n_neurons: int
    n_episodes: int | None
    learning_rate: float
    tuning_curves: int | Literal["auto"]
    engine: Engine
    random_state: Any

    def _learn(self, X: NDArray[np.float64], labels: NDArray[np.intp] | None = None, classifier: str = "vote") -> None:
        few = X.shape[1] < FEW_FEATURES
        self.curves_ = 10 * few if self.tuning_curves == "auto" else self.tuning_curves
        # A few odd values must not squeeze the others together. With no tuning, the columns share one scale.
        low, high = np.percentile(X, [0.5, 99.5], axis=0)
        span = high - low if self.curves_ else np.full(len(low), np.percentile(high - low, 90) or np.ptp(X, 0).max())
        span = np.where(low + span > low, span, np.abs(low) + 1)
        self.range_ = np.stack([low, low + span], 1)
        self.seed_ = int(check_random_state(self.random_state).randint(2**31))
        # A curve one spacing wide lights about 3.5 channels.
        strengths = np.clip((X - low) / span, 0, 1)
        lit = strengths.sum(1) ** 2 / np.maximum((strengths**2).sum(1), 1e-300)
        self.lit_ = 3.5 * X.shape[1] if self.curves_ else max(float(lit.mean()), 1.0)
        model = self._model(X)
        fading = {"learn.a_plus": {"factor": 0.1, "curve": "geometric"}}
        episodes = max(150 * self.n_neurons, len(X)) if self.n_episodes is None else self.n_episodes
        model.phase("train", duration=100.0, episodes=episodes, order="shuffled", schedule=fading)
        if labels is not None:
            model.phase("label", frozen=True, set={"out.theta": 0.0}, readout="label")
            model.readout("out", labels, classifier)
        self.results_ = self._run(model)
        self.components_ = np.array(self.results_["learn.weights"][0].T)

    def _model(self, X: NDArray[np.float64]) -> Model:
        channels, norm = X.shape[1] * max(self.curves_, 1), NORM * (self.lit_ / LIT) ** 0.5
        tuning = {"curves": self.curves_} if self.curves_ else None
        model = Model(dt=1.0, duration=250.0, seed=self.seed_)
        x = model.input("x", channels, features=X, range=self.range_, tuning=tuning, total_rate=TOTAL_RATE)
        competing: dict[str, Any] = {"keep": ["theta"], "winner_take_all": "reset_all", "theta_plus": 0.008}
        out = model.population(
            "out", self.n_neurons, "alif", tau_m=100.0, tau_theta=2500.0 * self.n_neurons, **competing
        )
        # A spike moves a neuron's weights by the share `learning_rate` of their norm.
        a_plus = self.learning_rate * norm * self.lit_**0.5 / (0.02 * TOTAL_RATE)
        model.connect(
            x,
            out,
            name="learn",
            weight=uniform(0.0, norm * (3 / channels) ** 0.5),
            plasticity=stdp(a_plus=a_plus, a_minus=0.0, w_max=2 * norm),
            normalize={"norm": "l2", "to": norm, "neurons": "fired"},
        )
        return model

    def _run(self, model: Model) -> Results:
        # The advice names keys that an estimator does not have.
        with warnings.catch_warnings(action="ignore", category=DiagnosisWarning):
            return run(model, engine=self.engine, progress=False)

    def _trained(self, X: ArrayLike, **phase: Any) -> Model:
        check_is_fitted(self)
        model = self._model(validate_data(self, X, dtype=np.float64, reset=False))
        model.table["load"] = self.results_
        model.phase("apply", frozen=True, set={"out.theta": 0.0}, **phase)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A sample's Poisson spikes depend on its row.
        tags.non_deterministic = True
        return tags


class STDPFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Network):
    """Competing neurons learn from unlabelled samples, and `transform` gives their spike counts.

    `n_episodes` is the number of samples shown: by default 150 for each neuron, and at least one pass.
    `tuning_curves` spreads each feature over that many channels; by default 10 for under 50 features, and else none.
    `components_` has each neuron's weights.
    """

    def __init__(
        self,
        n_neurons: int = 100,
        *,
        n_episodes: int | None = None,
        learning_rate: float = 0.05,
        tuning_curves: int | Literal["auto"] = "auto",
        engine: Engine = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neurons, self.n_episodes, self.learning_rate = n_neurons, n_episodes, learning_rate
        self.tuning_curves, self.engine, self.random_state = tuning_curves, engine, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._learn(validate_data(self, X, dtype=np.float64))
        self._n_features_out = self.n_neurons
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        model = self._trained(X)
        model.record(counts="out")
        return self._run(model)["out.counts"][0].astype(np.float64)


class STDPClassifier(ClassifierMixin, _Network):
    """The same network, with a `"vote"` of labelled neurons or a `"linear"` readout of their counts.

    A sample that no labelled neuron answers gets the most frequent class.
    """

    def __init__(
        self,
        n_neurons: int = 100,
        *,
        readout: Literal["vote", "linear"] = "vote",
        n_episodes: int | None = None,
        learning_rate: float = 0.05,
        tuning_curves: int | Literal["auto"] = "auto",
        engine: Engine = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neurons, self.readout, self.n_episodes, self.learning_rate = (
            n_neurons,
            readout,
            n_episodes,
            learning_rate,
        )
        self.tuning_curves, self.engine, self.random_state = tuning_curves, engine, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        samples, classes = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(classes)
        self.classes_, labels = np.unique(classes, return_inverse=True)
        self.most_frequent_ = np.bincount(labels).argmax()
        self._learn(samples, labels, self.readout)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        model = self._trained(X, readout="predict")
        model.readout("out", classifier=self.readout)
        answers = self._run(model)["apply.predictions"][0]
        return self.classes_[np.where(answers < 0, self.most_frequent_, answers)]

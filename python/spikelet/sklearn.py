"""The network of `examples/mnist.toml` as scikit-learn estimators, for images or tables of numbers."""

import warnings
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .errors import DiagnosisWarning
from .model import Model
from .results import Results
from .settings import stdp, uniform
from .simulation import Engine, run

# Samples that light fewer channels than this, or a larger share of them, look alike unless they get tuning curves.
FEW_CHANNELS, DENSE_SHARE = 50, 0.5
# Features share out about this many curves, and each gets from 3 to 10.
CURVES = 500
# Those of the example, whose images light about this many channels.
TOTAL_RATE, NORM, LIT = 30000.0, 0.08, 125
# New samples are in another unit if over this share of their numbers lie this many widths beyond the fitted range.
FAR_SHARE, FAR_WIDTHS = 0.25, 3
# So are they if over this share lie more than a little beyond it, unless they are so few that it may be chance.
OUTSIDE_SHARE, NEAR_WIDTHS, FEW_SAMPLES = 0.4, 0.05, 10


def _first_positive(low: NDArray[np.float64], *spans: Any) -> NDArray[np.float64]:
    """For each column, the first of the spans that takes it above its `low` end."""
    return np.select([low + span > low for span in spans], spans)


def _is_alike(spans: NDArray[np.float64]) -> bool:
    """Whether the columns could be in one unit."""
    return len(spans) == 0 or bool(spans.max() < 4 * np.median(spans))


class _Network(BaseEstimator):
    n_neurons: int
    n_episodes: int | None
    learning_rate: float
    tuning_curves: int | Literal["auto"]
    clip: bool
    engine: Engine
    random_state: Any

    def _check_parameters(self) -> None:
        check_scalar(self.n_neurons, "n_neurons", Integral, min_val=1)
        if self.n_episodes is not None:
            check_scalar(self.n_episodes, "n_episodes", Integral, min_val=1)
        if not 0 <= check_scalar(self.learning_rate, "learning_rate", Real) <= 1:
            raise ValueError(f"learning_rate == {self.learning_rate}, must be a share from 0 to 1.")
        check_scalar(self.clip, "clip", (bool, np.bool_))
        curves = self.tuning_curves
        if curves != "auto" and not (isinstance(curves, Integral) and (curves == 0 or curves >= 2)):
            raise ValueError(f"tuning_curves == {curves!r}, must be 'auto', 0 or at least 2.")

    def _fit_code(self, X: NDArray[np.float64]) -> None:
        """Chooses how features become channels: `curves_`, `range_`, and `lit_`, the channels that a sample lights."""
        features = X.shape[1]
        # A few odd values must not squeeze the others together, unless they are all that varies.
        low, high = np.percentile(X, [0.5, 99.5], axis=0)
        own_spans = _first_positive(low, high - low, X.max(0) - low, np.abs(low) + 1)
        # With no tuning, the columns share one scale, as pixels do.
        shared_spans = _first_positive(low, np.percentile(high - low, 90), np.ptp(X, 0).max(), own_spans)
        strengths = np.clip((X - low) / shared_spans, 0, 1)
        lit = np.mean(strengths.sum(1) ** 2 / np.maximum((strengths**2).sum(1), 1e-300))
        if self.tuning_curves != "auto":
            self.curves_ = int(self.tuning_curves)
        elif features >= FEW_CHANNELS and lit < DENSE_SHARE * features and _is_alike(own_spans[high > low]):
            self.curves_ = 0
        else:
            self.curves_ = int(np.clip(CURVES // features, 3, 10))
        self.range_ = np.stack([low, low + (own_spans if self.curves_ else shared_spans)], 1)
        # A curve one spacing wide lights about 3.5 channels.
        self.lit_ = min(3.5, self.curves_) * features if self.curves_ else max(float(lit), 1.0)

    def _learn(self, X: NDArray[np.float64], labels: NDArray[np.intp] | None = None, classifier: str = "vote") -> None:
        self._check_parameters()
        self._fit_code(X)
        self.seed_ = int(check_random_state(self.random_state).randint(2**31))
        model = self._model(X)
        fading = {"learn.a_plus": {"factor": 0.1, "curve": "geometric"}}
        episodes = max(150 * self.n_neurons, len(X)) if self.n_episodes is None else self.n_episodes
        model.phase("train", duration=100.0, episodes=episodes, order="shuffled", schedule=fading)
        if labels is not None:
            model.phase("label", frozen=True, frozen_noise=True, set={"out.theta": 0.0}, readout="label")
            model.readout("out", labels, classifier)
        self.results_ = self._run(model)
        self.components_ = np.array(self.results_["learn.weights"][0].T)

    def _model(self, X: NDArray[np.float64]) -> Model:
        channels, norm = X.shape[1] * max(self.curves_, 1), NORM * (self.lit_ / LIT) ** 0.5
        tuning = {"curves": self.curves_} if self.curves_ else None
        model = Model(dt=1.0, duration=250.0, seed=self.seed_)
        x = model.input("x", channels, features=X, range=self.range_, crop=True, tuning=tuning, total_rate=TOTAL_RATE)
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

    def _check_range(self, X: NDArray[np.float64]) -> None:
        """Samples outside the range would all be clipped to the same few."""
        low, high = self.range_.T
        beyond = np.maximum(low - X, X - high) / (high - low)
        far, outside = np.mean(beyond > FAR_WIDTHS), np.mean(beyond > NEAR_WIDTHS)
        is_shifted = len(X) >= FEW_SAMPLES and outside > OUTSIDE_SHARE
        if (far > FAR_SHARE or is_shifted) and not self.clip:
            raise ValueError(
                f"{outside:.0%} of the numbers in X lie {'far ' * bool(far > FAR_SHARE)}outside the fitted range; "
                "scale them as the training samples were, or set clip=True."
            )

    def _trained(self, X: ArrayLike, **phase: Any) -> Model:
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=np.float64, reset=False)
        self._check_range(samples)
        model = self._model(samples)
        model.table["load"] = self.results_
        # With frozen noise, a sample's spikes do not depend on its row.
        model.phase("apply", frozen=True, frozen_noise=True, set={"out.theta": 0.0}, **phase)
        return model


class STDPFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Network):
    """Competing neurons learn from unlabelled samples, and `transform` gives their spike counts.

    `n_episodes` is the number of samples shown: by default 150 for each neuron, and at least one pass.
    `tuning_curves` spreads each feature over that many channels; by default none for sparse images, and else 3 to 10.
    `clip` accepts new samples however far outside the fitted range they lie. `components_` has each neuron's weights.
    """

    def __init__(
        self,
        n_neurons: int = 100,
        *,
        n_episodes: int | None = None,
        learning_rate: float = 0.05,
        tuning_curves: int | Literal["auto"] = "auto",
        clip: bool = False,
        engine: Engine = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neurons, self.n_episodes, self.learning_rate = n_neurons, n_episodes, learning_rate
        self.tuning_curves, self.clip, self.engine, self.random_state = tuning_curves, clip, engine, random_state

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
        clip: bool = False,
        engine: Engine = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neurons, self.readout, self.n_episodes, self.learning_rate = (
            n_neurons,
            readout,
            n_episodes,
            learning_rate,
        )
        self.tuning_curves, self.clip, self.engine, self.random_state = tuning_curves, clip, engine, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if self.readout not in ("vote", "linear"):
            raise ValueError(f"readout == {self.readout!r}, must be 'vote' or 'linear'.")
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

"""Short ways to write the tables that models use most. A dict with the model file's keys works too."""

from typing import Any

Table = dict[str, Any]


def uniform(low: float, high: float, *, shared: bool | None = None) -> Table:
    """A value that each trial draws, or with `shared` all trials together."""
    return {"uniform": [low, high], "shared": shared}


def normal(mean: float, sd: float, *, clip: tuple[float, float] | None = None, shared: bool | None = None) -> Table:
    """A normal draw. What falls outside `clip` moves to its nearer end."""
    return {"normal": [mean, sd], "clip": clip, "shared": shared}


def lognormal(mean: float, sd: float, *, clip: tuple[float, float] | None = None, shared: bool | None = None) -> Table:
    """A draw whose logarithm has this mean and standard deviation."""
    return {"lognormal": [mean, sd], "clip": clip, "shared": shared}


def exponential(tau: float) -> Table:
    """A synapse whose current decays."""
    return {"kind": "exponential", "tau": tau}


def conductance(tau: float, reversal: float) -> Table:
    """A synapse whose conductance decays."""
    return {"kind": "conductance", "tau": tau, "reversal": reversal}


def alpha(tau: float, reversal: float | None = None) -> Table:
    """A synapse whose current, or with `reversal` whose conductance, peaks after `tau`."""
    return {"kind": "alpha", "tau": tau, "reversal": reversal}


def rule(name: str, /, **keys: Any) -> Table:
    """Plasticity by a built-in rule or by one of the model's own."""
    return {"rule": name, **keys}


def stdp(**keys: Any) -> Table:
    """Pair-based STDP, with keys such as `a_plus`, `a_minus`, `tau_pre`, `tau_post` and `w_max`."""
    return rule("stdp", **keys)

"""Neurons and inputs that Brian2's workloads and features share.

Every neuron takes the input `current` and counts its spikes in `n`, which costs less than a monitor.
"""

from typing import Any, NamedTuple

import brian2 as b2
import numpy as np


class Neuron(NamedTuple):
    equations: str
    threshold: str
    reset: str
    initial: dict[str, float]
    # Statements that advance the state in each step, in place of differential equations.
    step: str = ""


class Model(NamedTuple):
    net: Any
    # The group whose spikes count towards the rate.
    cells: Any
    # What holds the weights `w` that learn, if any do.
    plastic: Any = None

    def rate_hz(self, duration: Any) -> float:
        return float(np.mean(self.cells.n[:]) / duration)

    def mean_weight(self) -> float | None:
        return None if self.plastic is None else float(np.mean(self.plastic.w[:], dtype=np.float64))


IZHIKEVICH = Neuron(
    "dv/dt = (0.04 * v * v + 5 * v + 140 - u + current) / ms : 1\ndu/dt = 0.02 * (0.2 * v - u) / ms : 1",
    "v >= 30",
    "v = -65; u += 8",
    {"v": -65, "u": -13},
)
HH = Neuron(
    """dv/dt = (120 * m**3 * h * (50 - v) + 36 * k**4 * (-77 - v) + 0.3 * (-54.387 - v) + current) / ms : 1
    dm/dt = ((1 - m) / exprel(-(v + 40) / 10) - 4 * exp(-(v + 65) / 18) * m) / ms : 1
    dh/dt = (0.07 * exp(-(v + 65) / 20) * (1 - h) - h / (1 + exp(-(v + 35) / 10))) / ms : 1
    dk/dt = (0.1 * (1 - k) / exprel(-(v + 55) / 10) - 0.125 * exp(-(v + 65) / 80) * k) / ms : 1
    was : 1""",
    "v >= 0 and was < 0",
    "",
    {"v": -65, "m": 0.0529, "h": 0.5961, "k": 0.3177},
    "was = v",
)


def relaxation(variable: str, gain: str, rate: str) -> str:
    """One step of exponential Euler for `d variable / dt = gain - rate * variable`, with rates in 1/ms."""
    return f"""gain = {gain}
    rate = {rate}
    exponent = -rate * (dt / ms)
    {variable} = gain / rate + ({variable} - gain / rate) * exp(exponent)"""


# Exponential Euler, written out. Brian2's literals are doubles, so an exponential is single precision only if its
# argument is a variable.
HH_BY_HAND = HH._replace(
    equations="v : 1\nm : 1\nh : 1\nk : 1\nwas : 1",
    step=f"""was = v
    sodium = 120 * m * m * m * h
    potassium = 36 * k * k * k * k
    m_in = -(v + 40) / 10
    m_out = -(v + 65) / 18
    h_in = -(v + 65) / 20
    h_out = -(v + 35) / 10
    k_in = -(v + 55) / 10
    k_out = -(v + 65) / 80
    {relaxation("m", "(m_in + int(m_in == 0)) / (expm1(m_in) + int(m_in == 0))", "gain + 4 * exp(m_out)")}
    {relaxation("h", "0.07 * exp(h_in)", "gain + 1 / (1 + exp(h_out))")}
    {relaxation("k", "0.1 * (k_in + int(k_in == 0)) / (expm1(k_in) + int(k_in == 0))", "gain + 0.125 * exp(k_out)")}
    {relaxation("v", "50 * sodium - 77 * potassium - 54.387 * 0.3 + current", "sodium + potassium + 0.3")}""",
)


def population(size: int, neuron: Neuron, more_equations: str, more_reset: str = "n += 1", **options: Any) -> Any:
    """`more_equations` must define `current`."""
    cells = b2.NeuronGroup(
        size,
        f"{neuron.equations}\n{more_equations}\nn : integer",
        threshold=neuron.threshold,
        reset=f"{neuron.reset}\n{more_reset}",
        **options,
    )
    cells.set_states(neuron.initial)
    if neuron.step:
        cells.run_regularly(neuron.step, when="groups", order=-1)
    return cells


INTERVAL = "-log(rand())"


def poisson_by_intervals(size: int, expected: str, equations: str = "", **options: Any) -> Any:
    """Poisson inputs that draw once for each spike, where a PoissonGroup draws for each channel in each step.

    `expected` is a channel's expected number of spikes so far, and `due` is the number at which it fires next.
    """
    inputs = b2.NeuronGroup(
        size, f"due : 1\n{equations}", threshold=f"{expected} >= due", reset=f"due += {INTERVAL}", **options
    )
    inputs.due = INTERVAL
    return inputs

"""Builds in Brian2 the network of a model file of `features.py`, in which the input `x` reaches `out` through `p`."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np
from brian2 import ms

from brian2_parts import HH_BY_HAND, INTERVAL, IZHIKEVICH, Model, Neuron, poisson_by_intervals, population
from brian2_twin_code import PLASTICITY, Code, P, add_delivery, add_learning, decay
from model_keys import Keys

X, OUT = "inputs.x", "populations.out"
LEAK = "dv/dt = (current - v) / (20 * ms) : 1"
NEURONS = {
    "lif": Neuron(LEAK, "v >= 1", "v = 0", {}),
    "if": Neuron("dv/dt = current / ms : 1", "v >= 1", "v = 0", {}),
    "alif": Neuron(f"{LEAK}\n{decay('theta', 100)} : 1", "v >= 1 + theta", "v = 0; theta += 0.1", {}),
    "adlif": Neuron(
        f"dv/dt = (current - u - v) / (20 * ms) : 1\n{decay('u', 100)} : 1", "v >= 1", "v = 0; u += 0.1", {}
    ),
    "adex": Neuron(
        """dv/dt = (30 * (-70.6 - v) + 60 * exp((v + 50.4) / 2) - u + current) / (281 * ms) : 1
        du/dt = (4 * (v + 70.6) - u) / (144 * ms) : 1""",
        "v >= -40.4",
        "v = -70.6; u += 80.5",
        {"v": -70.6},
    ),
    "izhikevich": IZHIKEVICH,
    "hh": HH_BY_HAND,
}
# With a time constant for each neuron, the method `exact` would take an exponential in each step.
SWEPT_LIF = NEURONS["lif"]._replace(equations="v : 1\nkeep : 1 (constant)", step="v = current + keep * (v - current)")
# Within a step. A postsynaptic spike comes first, so that spikes of one step do not pair.
# Brian2 tests thresholds before all of these, so input fires a neuron a step later than in Spikelet.
ORDER = {"post": 0, "short_term": 1, "pre": 2, "traces": 3, "rewarded": 4}


class Twin:
    """Brian2 has no batches, so trials and the points of a sweep are copies of the cells in one network."""

    def __init__(self, keys: Keys) -> None:
        self.keys, self.code, self.net = keys, Code(), b2.Network()
        self.namespace: dict[str, Any] = {}
        # Time in NumPy for what Spikelet does within its run: reading files, and making arrays of them.
        self.preparation_s = 0.0
        self.folder = Path(keys.take("folder"))
        self.dt, self.episode, self.episodes = keys.take("dt"), keys.take("duration"), 1
        self.episode_steps = round(self.episode / self.dt)
        self.size, self.channels = keys.take(f"{OUT}.size"), keys.take(f"{X}.size")
        self.shapes = keys.take(f"{X}.shape"), keys.take(f"{OUT}.shape")
        self.trials, self.points = keys.take("trials", 1), keys.take("sweep.out.tau_m.count", 1)
        self.delay, self.batch = keys.take(f"{P}.delay", 0), self.batch_size()
        for key, value in {f"{P}.from": "x", f"{P}.to": "out", "inputs.reward.size": 1}.items():
            keys.take_if(key, value)

    def batch_size(self) -> int | None:
        match self.keys.left.get("phases"):
            case [{"name": _, "batch": {"size": int(size), "reduce": "sum"}, **others}] if not others:
                self.keys.take("phases")
                return size
        return None

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.preparation_s += time.perf_counter() - start

    def read_columns(self, name: str) -> list[Any]:
        if name.endswith(".npy"):
            table = np.load(self.folder / name)
            return [table[heading] for heading in table.dtype.names]
        return list(np.loadtxt(self.folder / name, delimiter=",", unpack=True))

    def added(self, part: Any) -> Any:
        self.net.add(part)
        return part

    def spike_generator(self, steps: Any, channels: Any) -> Any:
        """Brian2 allows a channel one spike in a step, so the rare second is dropped."""
        with self.preparing():
            keys = np.sort(steps.astype(np.int64) * self.channels + channels.astype(np.int64))
            steps, channels = np.divmod(keys[np.diff(keys, prepend=-1) > 0], self.channels)
        return b2.SpikeGeneratorGroup(self.channels, channels, steps * self.dt * ms, sorted=True)

    def poisson(self, expected: str) -> Any:
        # The points of a sweep hear the same spikes, and trials do not.
        size, equations = self.channels * self.trials, "\n".join(self.code.inputs.equations)
        events = {"reward": "reward > 0"} if self.code.pathways["rewarded"] else {}
        return poisson_by_intervals(size, expected, equations, method="exact", events=events)

    def coded_samples(self, kind: str) -> Any:
        with self.preparing():
            samples = np.loadtxt(self.folder / self.keys.take(f"{X}.features"), np.float32, delimiter=",")
        self.episodes, code = len(samples), self.code.inputs
        # An episode's end drops the spikes in flight. Brian2 cannot do that, so they are not sent.
        sending_steps = self.episode_steps - round(self.delay / self.dt)
        if kind == "latency":
            with self.preparing():
                latency = np.rint((1 - samples) * (self.episode_steps - 1))
                episode, channel = np.nonzero(latency < sending_steps)
            return self.spike_generator(episode * self.episode_steps + latency[episode, channel], channel)
        self.namespace["samples"] = b2.TimedArray(samples, dt=self.episode * ms)
        code.equations.append("strength : 1")
        step = f"(t_in_timesteps % {self.episode_steps})"
        if kind == "direct":
            code.on_episode.append(f"strength = {self.keys.take(f'{X}.amplitude', 1)} * samples(t, i)")
            return b2.NeuronGroup(self.channels, "\n".join(code.equations), threshold=f"{step} == 0", reset="")
        code.on_episode += ["strength = samples(t, i)", f"due = {INTERVAL}"]
        exposure = f"dt * clip({step} + 1, 0, {sending_steps})"
        return self.poisson(f"strength * ({self.keys.take(f'{X}.max_rate')} * Hz * {exposure})")

    def inputs(self, sample_code: str) -> Any:
        if self.keys.has(f"{X}.features"):
            return self.coded_samples(sample_code)
        if name := self.keys.take(f"{X}.spikes"):
            with self.preparing():
                times, channels = self.read_columns(name)
            return self.spike_generator(times / self.dt, channels)
        exposure = "t"
        if self.keys.take_if(f"{X}.wave.kind", "sine"):
            omega = f"(2 * pi * {self.keys.take(f'{X}.wave.frequency')} * Hz)"
            exposure = f"({self.keys.take(f'{X}.wave.mean')} * t + (1 - cos({omega} * t)) / {omega})"
        return self.poisson(f"{self.keys.take(f'{X}.poisson')} * Hz * {exposure}")

    def cells(self) -> Any:
        keys, code = self.keys, self.code
        neuron = SWEPT_LIF if self.points > 1 else NEURONS[keys.take(f"{OUT}.model", "lif")]
        code.currents.append(str(keys.take(f"{OUT}.params.bias", 0)))
        if noise := keys.take(f"{OUT}.params.i_noise"):
            code.cells.equations.append("noise = randn() : 1 (constant over dt)")
            code.currents.append(f"{noise / self.dt**0.5} * noise")
        if competes := keys.take_if(f"{OUT}.winner_take_all", True):
            code.cells.equations.append("winner : integer (linked)")
        if self.episodes > 1:
            code.cells.equations.append("v_start : 1 (constant)")
            code.cells.on_episode.append("v = v_start")
        cells = population(
            self.size * self.trials * self.points,
            neuron,
            "\n".join([f"current = {' + '.join(code.currents)} : 1", *code.cells.equations]),
            "\n".join([*code.cells.on_spike, "n += int(i == winner)" if competes else "n += 1"]),
            # Brian2's `exact` refuses a constant slope, for which Euler's step is exact.
            method=keys.take(f"{OUT}.method", "euler" if neuron is NEURONS["if"] else "exact"),
        )
        if bounds := keys.take(f"{OUT}.init.v.uniform"):
            cells.v = uniform(*bounds)
        if self.episodes > 1:
            cells.v_start = "v"
        if self.points > 1:
            taus = np.linspace(keys.take("sweep.out.tau_m.from"), keys.take("sweep.out.tau_m.to"), self.points)
            cells.keep = np.repeat(np.exp(-self.dt / taus), self.size)
        if competes:
            self.add_contest(cells)
        return cells

    def add_contest(self, cells: Any) -> None:
        """All who cross the threshold are reset, and the spike of the highest counts."""
        referee = self.added(b2.NeuronGroup(1, "highest : 1\nwinner : integer"))
        referee.run_regularly("highest = 0")
        compare = """leads = int(v_pre > highest_post)
        winner_post += leads * (i - winner_post)
        highest_post += leads * (v_pre - highest_post)"""
        b2.BrianLogger.suppress_hierarchy(
            "brian2.codegen.generators.base"
        )  # it warns of the order, which only breaks ties
        self.added(b2.Synapses(cells, referee, on_pre=compare)).connect()
        cells.winner = b2.linked_var(referee, "winner")

    def wire_randomly(self, synapses: Any) -> None:
        first, chance = f"i // {self.channels} * {self.size}", self.keys.take(f"{P}.connect.probability")
        synapses.connect(j=f"{first} + k for k in sample({self.size * self.points}, p={chance})")
        synapses.w = uniform(*self.keys.take(f"{P}.weight.uniform"))

    def wire_from_file(self, synapses: Any) -> None:
        with self.preparing():
            pre, post, w = self.read_columns(self.keys.take(f"{P}.connect.file"))
            # In the file's order, the synapses of one source would lie all over the memory.
            order = np.argsort(pre)
            pre, post, w = pre[order].astype(np.int32), post[order].astype(np.int32), w[order]
        synapses.connect(i=pre, j=post)
        synapses.w = w

    def wire_as_trained(self, synapses: Any) -> None:
        folder = self.folder / self.keys.take("load")
        self.keys.take_table(f"{P}.connect")
        self.keys.take_table(f"{P}.weight")
        with self.preparing():
            (pre, post), (w,) = np.load(folder / "p.edges.npy").T.astype(np.int32), np.load(folder / "p.weights.npy")
        synapses.connect(i=pre, j=post)
        synapses.w = w

    def wire_convolution(self, synapses: Any) -> Any:
        """Returns the kernel, to whose weights the synapses are linked."""
        side, padding = self.keys.take(f"{P}.connect.kernel"), self.keys.take(f"{P}.connect.padding", 0)
        (height, width, channels), (rows, columns, maps) = self.shapes
        with self.preparing():
            y, x, channel, down, right, map_ = np.indices((height, width, channels, side, side, maps), np.int32, True)
            row, column = y + padding - down, x + padding - right
            inside, *arrays = np.broadcast_arrays(
                (row >= 0) & (row < rows) & (column >= 0) & (column < columns),
                (y * width + x) * channels + channel,
                (row * columns + column) * maps + map_,
                ((down * side + right) * channels + channel) * maps + map_,
            )
            pre, post, tap = (array[inside] for array in arrays)
        kernel = self.added(b2.NeuronGroup(side * side * channels * maps, "w : 1\npending : 1"))
        kernel.w = uniform(*self.keys.take(f"{P}.weight.uniform"))
        synapses.connect(i=pre, j=post)
        synapses.tap = tap
        synapses.w, synapses.pending = (b2.linked_var(kernel, name, index="tap") for name in ("w", "pending"))
        return kernel

    def add_relay(self, inputs: Any, role: str, statements: str) -> None:
        """Runs statements once for each input spike, when it arrives, in place of once at each of its synapses."""
        relay = self.added(b2.Synapses(inputs, inputs, on_pre=statements, delay=self.delay * ms))
        relay.connect(j="i")
        relay.pre.order = ORDER[role]

    def synapses(self, inputs: Any, cells: Any) -> Any:
        """Returns what holds the weights."""
        keys, code, has_kernel = self.keys, self.code, self.keys.has(f"{P}.connect.kernel")
        weights = ["w : 1", "pending : 1"] if code.settle else ["w : 1"]
        if has_kernel:
            weights = ["w : 1 (linked)", "pending : 1 (linked)", "tap : integer (constant)"]
        pathways = {name: "\n".join(statements) for name, statements in code.pathways.items() if statements}
        delays = keys.take(f"{P}.delay.uniform")
        synapses = b2.Synapses(
            inputs,
            cells,
            "\n".join(weights + code.synapse_equations),
            on_pre={name: pathways[name] for name in pathways if name != "post"},
            on_post=pathways.get("post"),
            on_event={name: "reward" if name == "rewarded" else "spike" for name in pathways},
            method="exact",
            delay={} if delays else {name: (self.delay if name == "pre" else 0) * ms for name in pathways},
        )
        for name in pathways:
            getattr(synapses, name).order = ORDER[name]
        holder = self.added(synapses)
        if has_kernel:
            holder = self.wire_convolution(synapses)
        elif keys.has("load"):
            self.wire_as_trained(synapses)
        elif keys.has(f"{P}.connect.file"):
            self.wire_from_file(synapses)
        else:
            self.wire_randomly(synapses)
        if delays:
            synapses.pre.delay = f"({uniform(*delays)}) * ms"
        for role, statements in ("short_term", code.short_term), ("traces", "\n".join(code.inputs.on_spike)):
            if statements:
                self.add_relay(inputs, role, statements)
        return holder

    def add_monitors(self, cells: Any) -> None:
        self.keys.take_if("record.weights", ["p"])  # Brian2 always saves them
        if self.keys.take_if("record.spikes", ["out"]):
            self.net.add(b2.SpikeMonitor(cells))
        match self.keys.left.get("record.state"):
            case [{"of": "out.v", "every": int(every), **others}] if not others:
                self.keys.take("record.state")
                self.net.add(b2.StateMonitor(cells, "v", record=True, dt=every * self.dt * ms))

    def build(self) -> Model:
        keys, code, sample_code = self.keys, self.code, self.keys.take(f"{X}.code", "rate")
        add_delivery(code, keys, is_analog=sample_code == "direct")
        if keys.has(PLASTICITY):
            add_learning(code, keys, self.dt, is_deferred=bool(self.batch) or keys.has(f"{P}.connect.kernel"))
        keys.take("inputs.reward.poisson")  # idle, unless a rule has taken it
        inputs = self.added(self.inputs(sample_code))
        cells = self.added(self.cells())
        weights = self.synapses(inputs, cells)
        self.add_monitors(cells)
        for group, statements in (inputs, code.inputs.on_episode), (cells, code.cells.on_episode):
            if statements and self.episodes > 1:
                group.run_regularly("\n".join(statements), dt=self.episode * ms)
        if code.reward_step:
            inputs.run_regularly(code.reward_step)
        if code.settle:
            weights.run_regularly(code.settle, dt=(self.batch or 1) * self.episode * ms)
        # Otherwise a new feature would be timed beside a network that lacks it.
        if keys.left:
            raise ValueError(f"Brian2's twin does not know {', '.join(keys.left)}")
        return Model(self.net, cells, weights if code.learns else None)

    @property
    def duration(self) -> Any:
        return self.episodes * self.episode * ms

    def run(self) -> None:
        # Deferred changes are settled at the start of a step, so the last need one more.
        self.net.run(self.duration + bool(self.code.settle) * self.dt * ms, namespace=self.namespace)


def uniform(low: float, high: float) -> str:
    return f"{low} + {high - low} * rand()"

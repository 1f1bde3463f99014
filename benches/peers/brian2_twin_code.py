"""Writes the equations and statements of a feature's synapses and learning rule, in Brian2's language."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from model_keys import Keys

RULES = Path(__file__).parent / "../../src/model/rules.toml"
P, PLASTICITY = "projections.p", "projections.p.plasticity"


@dataclass
class GroupCode:
    equations: list[str] = field(default_factory=list)
    # Runs at a spike of the group's: for the inputs, when it arrives.
    on_spike: list[str] = field(default_factory=list)
    on_episode: list[str] = field(default_factory=list)

    def add_trace(self, name: str, tau: float, mark: str) -> None:
        self.equations.append(f"{decay(name, tau)} : 1")
        self.on_spike.append(f"{name} {mark}")
        self.on_episode.append(f"{name} = 0")


@dataclass
class Code:
    inputs: GroupCode = field(default_factory=GroupCode)
    cells: GroupCode = field(default_factory=GroupCode)
    # The terms of the cells' `current`.
    currents: list[str] = field(default_factory=list)
    synapse_equations: list[str] = field(default_factory=list)
    pathways: dict[str, list[str]] = field(default_factory=lambda: {"pre": [], "post": [], "rewarded": []})
    # Sets an input's `efficacy` when its spike arrives.
    short_term: str = ""
    # Updates the inputs' shared `reward` in each step.
    reward_step: str = ""
    # Moves the `pending` changes into the weights, if learning is deferred.
    settle: str = ""
    learns: bool = False


def decay(name: str, tau: float) -> str:
    return f"d{name}/dt = -{name} / ({tau} * ms)"


def add_short_term(code: Code, keys: Keys) -> None:
    u, tau_rec, tau_facil = (keys.take(f"{P}.short_term.{name}") for name in ("u", "tau_rec", "tau_facil"))
    code.inputs.equations += ["efficacy : 1", "share : 1", "spent : 1", "arrived : second"]
    code.short_term = f"""share *= exp((arrived - t) / ({tau_facil} * ms))
    spent *= exp((arrived - t) / ({tau_rec} * ms))
    share += {u} * (1 - share)
    efficacy = share * (1 - spent)
    spent += efficacy
    arrived = t"""


def add_delivery(code: Code, keys: Keys, is_analog: bool) -> None:
    target, amount = "v", "-w" if keys.take_if(f"{P}.sign", -1) else "w"
    if keys.has(f"{P}.short_term"):
        add_short_term(code, keys)
        amount += " * efficacy_pre"
    if is_analog:
        # A sample's values hold for its episode, so they are summed once, by a spike at its start.
        target, amount = "drive", f"{amount} * strength_pre"
        code.cells.equations.append("drive : 1")
        code.cells.on_episode.append("drive = 0")
        code.currents.append("drive")
    elif keys.take_if(f"{P}.synapse.kind", "conductance"):
        target = "g"
        code.cells.equations.append(f"{decay('g', keys.take(f'{P}.synapse.tau'))} : 1")
        code.currents.append(f"g * ({keys.take(f'{P}.synapse.reversal')} - v)")
    code.pathways["pre"].append(f"{target}_post += {amount}")


def add_traces(code: Code, keys: Keys, rule: str, definitions: Keys, numbers: dict[str, float]) -> dict[str, str]:
    """Returns the name by which a synapse knows each trace."""
    mark = "= 1" if keys.take_if(f"{PLASTICITY}.pairing", "nearest") else "+= 1"
    names = {}
    for trace, tau in definitions.take_table(f"{rule}.target_traces").items():
        code.cells.add_trace(f"{trace}_trace", numbers.get(tau, tau), mark)
        names[trace] = f"{trace}_trace_post"
    for trace, tau in definitions.take_table(f"{rule}.source_traces").items():
        if keys.has(f"{P}.delay.uniform"):  # a spike reaches each synapse at a time of its own
            code.synapse_equations.append(f"{decay(f'{trace}_trace', numbers.get(tau, tau))} : 1 (event-driven)")
            code.pathways["pre"].append(f"{trace}_trace {mark}")
            names[trace] = f"{trace}_trace"
        else:
            code.inputs.add_trace(f"{trace}_trace", numbers.get(tau, tau), mark)
            names[trace] = f"{trace}_trace_pre"
    return names


def add_reward(code: Code, keys: Keys, dt: float) -> None:
    source = f"inputs.{keys.take(f'{PLASTICITY}.reward')}"
    tau = keys.take(f"{PLASTICITY}.tau_reward")
    keep = math.exp(-dt / tau) if tau else 0
    code.inputs.equations.append("reward : 1 (shared)")
    code.reward_step = f"reward = {keep} * reward + int(rand() < {keys.take(f'{source}.poisson')} * Hz * dt)"


def add_update(code: Code, keys: Keys, w_max: float, is_deferred: bool) -> str:
    """Returns the statement that applies a `change`."""

    def bounded(change: str) -> str:
        return f"w = clip(w + {change}, 0, {w_max})"

    if tau := keys.take(f"{PLASTICITY}.tau_eligibility"):
        code.synapse_equations.append(f"{decay('eligibility', tau)} : 1 (event-driven)")
        code.pathways["rewarded"].append(bounded("reward_pre * eligibility"))
        return "eligibility += change"
    if is_deferred:
        code.settle = f"{bounded('pending')}\npending = 0"
        return "pending += change"
    return bounded("reward_pre * change" if code.reward_step else "change")


def add_learning(code: Code, keys: Keys, dt: float, is_deferred: bool) -> None:
    """Reads the rule's products from where Spikelet does, so that no rule is written twice."""
    code.learns, rule = True, keys.take(f"{PLASTICITY}.rule")
    definitions, rule = (keys, f"rules.{rule}") if keys.has(f"rules.{rule}") else (Keys(RULES), rule)
    defaults = definitions.take_table(f"{rule}.params") | dict.fromkeys(definitions.take(f"{rule}.required", []))
    numbers = {name: keys.take(f"{PLASTICITY}.{name}", default) for name, default in defaults.items()}
    names = numbers | add_traces(code, keys, rule, definitions, numbers) | {"x": 1, "y": 1, "v": "v_post"}
    if keys.has(f"{PLASTICITY}.reward"):
        add_reward(code, keys, dt)
    lr, w_max = keys.take(f"{PLASTICITY}.lr", 1), keys.take(f"{PLASTICITY}.w_max", 1)
    update, is_soft = add_update(code, keys, w_max, is_deferred), keys.take_if(f"{PLASTICITY}.bounds", "soft")
    for direction, gain, room in ("up", lr, f"(1 - w / {w_max})"), ("down", -lr, f"w / {w_max}"):
        product = definitions.take(f"{rule}.{direction}")
        change = re.sub(r"\b[a-z]\w*", lambda word: str(names[word[0]]), product)
        pathway = code.pathways["pre" if re.search(r"\bx\b", product) else "post"]
        # After the delivery, and before any marking of a trace.
        pathway.insert(1, f"change = {gain} * ({change}) * {room if is_soft else 1}\n{update}")

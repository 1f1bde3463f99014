"""NEST with its built-in models, float64.

`coba` uses iaf_cond_exp, which integrates by adaptive Runge-Kutta, not forward Euler.
NEST's STDP treats the delay as dendritic, so weights drift differently in `brunel`.
"""

import os
import time
from typing import Any

os.environ.setdefault("PYNEST_QUIET", "1")

import nest
import numpy as np

import workloads as wl


def connect(source: Any, target: Any, p: float, **synapse: Any) -> None:
    synapse.setdefault("synapse_model", "static_synapse_hpc")
    nest.Connect(source, target, {"rule": "pairwise_bernoulli", "p": p}, synapse)


def coba() -> Any:
    membrane = {"C_m": 20.0, "g_L": 1.0, "E_L": -60.0, "I_e": 20.0, "V_th": -50.0, "V_reset": -60.0, "t_ref": 5.0}
    synapses = {"E_ex": 0.0, "E_in": -80.0, "tau_syn_ex": 5.0, "tau_syn_in": 10.0}
    cells = nest.Create("iaf_cond_exp", 4000, membrane | synapses)
    cells.V_m = nest.random.uniform(-60.0, -50.0)
    connect(cells[:3200], cells, 0.02, weight=0.4, delay=0.8)
    connect(cells[3200:], cells, 0.02, weight=-5.1, delay=0.8)
    return cells


def brunel(learning: bool) -> Any:
    membrane = {"tau_m": 20.0, "E_L": 0.0, "V_m": 0.0, "V_th": 20.0, "V_reset": 0.0, "t_ref": 2.0, "tau_minus": 20.0}
    cells = nest.Create("iaf_psc_delta", 10_000, membrane)
    exc, inh, rule = cells[:8000], cells[8000:], wl.BRUNEL_STDP
    drive = nest.Create("poisson_generator", params={"rate": 20_000.0})
    nest.Connect(drive, cells, syn_spec={"weight": 0.1, "delay": 1.5})
    additive = {"mu_plus": 0.0, "mu_minus": 0.0, "Wmax": rule.w_max, "tau_plus": 20.0}
    gains = {"lambda": rule.a_plus / rule.w_max, "alpha": rule.a_minus / rule.a_plus}
    nest.SetDefaults("stdp_synapse_hom_hpc", additive | gains)
    model = "stdp_synapse_hom_hpc" if learning else "static_synapse_hpc"
    connect(exc, exc, 0.1, weight=0.1, delay=1.5, synapse_model=model)
    connect(exc, inh, 0.1, weight=0.1, delay=1.5)
    connect(inh, cells, 0.1, weight=-0.5, delay=1.5)
    return cells


def main() -> None:
    args = wl.parser(["coba", "brunel", "brunel-static"]).parse_args()
    nest.verbosity = nest.VerbosityLevel.ERROR
    duration, runs = wl.steps(args) / 10, []
    for _ in range(args.repeats):
        start = time.perf_counter()
        nest.ResetKernel()
        nest.set(resolution=0.1, local_num_threads=args.threads)
        cells = coba() if args.workload == "coba" else brunel(args.workload == "brunel")
        with nest.RunManager():
            built = time.perf_counter()
            nest.Run(duration)
            loop_s = time.perf_counter() - built
            rate = 1000 * nest.local_spike_counter / (len(cells) * duration)
        weight = None
        if args.workload == "brunel":  # a sample: reading every weight takes longer than the run
            weight = float(np.mean(nest.GetConnections(cells[:100], synapse_model="stdp_synapse_hom_hpc").weight))
        runs.append(wl.Run(loop_s, built - start, rate, weight))
    wl.report("nest", nest.__version__, args, runs)


if __name__ == "__main__":
    main()

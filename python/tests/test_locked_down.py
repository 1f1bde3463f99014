"""A system that forbids executable memory gets the interpreter, and the same bits."""

import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, sys
import spikelet as sk

PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1

def code_pages():
    return sum(line.split()[1] == "r-xp" and len(line.split()) == 5 for line in open("/proc/self/maps"))

if sys.argv[1] == "locked" and ctypes.CDLL(None).prctl(PR_SET_MDWE, ctypes.c_ulong(REFUSE_EXEC_GAIN), 0, 0, 0) != 0:
    sys.exit(77)
model = sk.Model(dt=1.0, duration=200.0)
model.connect(model.input("x", 20, poisson=100.0), model.population("out", 10), weight=0.1, plasticity=sk.stdp())
before = code_pages()
simulation = sk.Simulation(model, engine=sys.argv[2])
print(code_pages() > before, simulation.run().summary["digest"])
"""


def run(system, engine):
    done = subprocess.run([sys.executable, "-c", SCRIPT, system, engine], capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip("this kernel cannot forbid executable memory")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux to forbid executable memory")
def test_tapes_are_interpreted_where_no_code_can_be_generated():
    _, digest = run("open", "reference")
    assert run("locked", "cpu") == ["False", digest]
    assert run("open", "cpu") == ["True", digest]

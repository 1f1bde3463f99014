"""Prints what decides the speed of each GPU kernel of a workload. Nothing runs, so it needs no graphics card.

With --mesa, it also counts the machine code from Mesa's compilers for NVIDIA (NAK, sm_86) and AMD (ACO, Navi 21).
For that, unpack Debian 13's `mesa-vulkan-drivers` and `mesa-drm-shim` for amd64, and all that they depend on (libc6
too), into one folder with `dpkg-deb -x`. The patterns below match the output of Mesa 25.0.

An instruction counts once, however often it runs. Some columns need a word:

  registers  for each thread; on AMD, the vector registers
  spilled    bytes of each thread that live in memory
  fma        fused float multiply-adds, which would break bit equality with the CPU
  rcp        float reciprocals, which come from integer division by a variable
  atom, red  atomics on global memory that return a value, and those that do not
  fences     on NVIDIA, device-wide fences; on AMD, waits for all earlier stores
  seconds    to compile; that includes parsing the WGSL, and for the first kernel writing it
"""

import argparse
import collections
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Row = dict[str, object]


@dataclass
class Compiler:
    name: str
    driver: str
    shim: str
    environment: dict[str, str]
    verbose: dict[str, str]
    # The line before a shader's final code. The statistics follow the code.
    heading: str
    # For each column, a statistic's label and what to divide it by.
    statistics: dict[str, tuple[str, int]]
    # For each column, a pattern for the instructions that it counts.
    instructions: dict[str, str]

    def measure(self, assembly: str) -> Row:
        row: Row = {}
        for column, (label, divisor) in self.statistics.items():
            found = re.search(rf"^{label}: (\d+)", assembly, re.MULTILINE)
            if not found:
                raise SystemExit(f"{self.name} printed no `{label}`; is this Mesa 25.0?")
            row[column] = int(found[1]) // divisor
        return row | {column: len(re.findall(pattern, assembly)) for column, pattern in self.instructions.items()}


NAK = Compiler(
    name="nak",
    driver="nouveau",
    shim="nouveau",
    environment={"NOUVEAU_CHIPSET": "174", "NVK_I_WANT_A_BROKEN_VULKAN_DRIVER": "1"},
    verbose={"NAK_DEBUG": "print"},
    heading="NAK IR after calc_instr_deps:",
    statistics={"instructions": ("Instruction count", 1), "registers": ("Num GPRs", 1), "spilled": ("SLM size", 1)},
    instructions={
        "fma": r"\bffma\b",
        "rcp": r"\bmufu\.rcp\b",
        "loads": r"\bld\.global",
        "stores": r"\bst\.global",
        "atom": r"\d +=\s+atom\.\S*global",
        "red": r"null +=\s+atom\.\S*global",
        "fences": r"\bmembar\S*\.(?:gpu|sys)\b",
    },
)
ACO = Compiler(
    name="aco",
    driver="radeon",
    shim="amdgpu",
    environment={"AMDGPU_GPU_ID": "navi21", "RADV_DEBUG": "nocache"},
    verbose={"RADV_DEBUG": "nocache,cs,asm,shaderstats"},
    heading="disasm:",
    # The scratch size is that of a wave of 64 threads.
    statistics={"instructions": ("Instructions", 1), "registers": ("VGPRs", 1), "spilled": ("Scratch size", 64)},
    instructions={
        "fma": r"\bv_(?:fma|mad|mac)\w*_f32",
        "rcp": r"\bv_rcp_",
        "loads": r"\b(?:buffer|global)_load",
        "stores": r"\b(?:buffer|global)_store",
        "atom": r"\b(?:buffer|global)_atomic.* glc\b",
        "red": r"\b(?:buffer|global)_atomic(?!.* glc\b)",
        "fences": r"\bs_waitcnt_vscnt null, 0x0\b",
    },
)


def output(command: list[str], environment: dict[str, str]) -> Iterator[str]:
    """The lines of both streams, in the order in which they were written."""
    last: collections.deque[str] = collections.deque(maxlen=10)
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            last.append(line)
            yield line
    if process.returncode:
        raise SystemExit(f"{''.join(last)}spikelet ended with status {process.returncode}")


def is_kernel(line: str) -> bool:
    return line.startswith('{"')


def compile_kernels(command: list[str], compiler: Compiler, mesa: Path) -> Iterator[tuple[Row, str, float]]:
    """Each kernel's own counts, its assembly with the statistics, and its seconds to compile."""
    libraries = mesa / "usr/lib/x86_64-linux-gnu"
    shim = libraries / f"lib{compiler.shim}_noop_drm_shim.so"
    if not shim.exists():
        raise SystemExit(f"{shim} is missing; --help says what to unpack")
    command = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries), "--preload", str(shim), *command]
    environment = compiler.environment | {
        "VK_DRIVER_FILES": f"{mesa}/usr/share/vulkan/icd.d/{compiler.driver}_icd.json",
        "MESA_SHADER_CACHE_DISABLE": "true",
        "NODEVICE_SELECT": "1",
        "WGPU_BACKEND": "vulkan",
        "WGPU_ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER": "1",
    }

    # Printing is slower than compiling, so a quiet run gives the times. The loader's lines on opening the device
    # restart the clock, which leaves out the building of the network.
    seconds, start = [], time.perf_counter()
    for line in output(command, environment | {"VK_LOADER_DEBUG": "layer"}):
        if is_kernel(line):
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()

    # Only the last shader before a kernel's line is that kernel. Earlier ones are wgpu's or the driver's own.
    assembly: list[str] = []
    for line in output(command, environment | compiler.verbose):
        if is_kernel(line):
            yield json.loads(line), "".join(assembly), seconds.pop(0)
        if is_kernel(line) or line.startswith(compiler.heading):
            assembly.clear()
        else:
            assembly.append(line)


def print_table(rows: list[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [columns, *(["-" if row.get(column) is None else str(row[column]) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print(*(cell.rjust(width) for cell, width in zip(line, widths, strict=True)), sep="  ")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("workloads", nargs="+", help="names of workloads, or model files")
    cli.add_argument("--spikelet", type=Path, default=Path(__file__).parent / "../target/release/spikelet")
    cli.add_argument("--mesa", type=Path, metavar="FOLDER", help="where the packages are unpacked")
    cli.add_argument("--assembly", type=Path, metavar="FOLDER", help="keep each kernel's machine code here")
    cli.add_argument("--schedule")
    cli.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = cli.parse_args()
    if args.assembly and not args.mesa:
        cli.error("--assembly needs --mesa")
    if not args.spikelet.is_file():
        cli.error(f"there is no {args.spikelet}; build it, or give --spikelet")
    options = [f"--set={change}" for change in args.set] + ([f"--schedule={args.schedule}"] if args.schedule else [])

    kernels: list[Row] = []
    compiled: list[Row] = []
    for workload in args.workloads:
        command, label = [str(args.spikelet.resolve()), "kernels", workload, *options], Path(workload).stem
        if not args.mesa:
            kernels += [{"workload": label} | json.loads(line) for line in output(command, {}) if is_kernel(line)]
            continue
        for compiler in (NAK, ACO):
            for number, (counts, assembly, seconds) in enumerate(
                compile_kernels(command, compiler, args.mesa.resolve())
            ):
                # The two adapters have different limits, so they may get different kernels.
                if compiler is NAK or {"workload": label} | counts not in kernels:
                    kernels.append({"workload": label} | counts)
                row: Row = {
                    "workload": label,
                    "compiler": compiler.name,
                    "mode": counts["mode"],
                    "name": counts["name"],
                }
                compiled.append(row | compiler.measure(assembly) | {"seconds": f"{seconds:.2f}"})
                if args.assembly:
                    args.assembly.mkdir(parents=True, exist_ok=True)
                    (args.assembly / f"{label}-{number}-{counts['name']}.{compiler.name}.txt").write_text(assembly)
    print_table(kernels)
    if compiled:
        print()
        print_table(compiled)


if __name__ == "__main__":
    main()

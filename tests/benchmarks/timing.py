"""What the benchmark scripts share."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path
from time import perf_counter


def parser(description):
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("names", nargs="*", help="run only what has one of these in its name")
    return arguments


def selected(name, names):
    return not names or any(part.lower() in name.lower() for part in names)


def race(*calls, rounds=7, budget=20.0):
    """Each call's (best seconds, result). They take turns, so that noise hits all alike.

    After `budget` seconds no new round starts.
    """
    best = [(float("inf"), None)] * len(calls)
    deadline = perf_counter() + budget
    for _ in range(rounds):
        for index, call in enumerate(calls):
            start = perf_counter()
            result = call()
            best[index] = min(perf_counter() - start, best[index][0]), result
        if perf_counter() > deadline:
            break
    return best


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def describe_machine(*peers):
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.processor() or platform.machine())
    print(f"{processor}, {os.cpu_count()} cores; {platform.system()}; ", end="")
    packages = ("skordinal-tvem", "numpy", "scipy", "pandas", "scikit-learn", *peers)
    print(f"Python {platform.python_version()},", ", ".join(f"{p} {version(p)}" for p in packages))

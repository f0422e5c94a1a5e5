"""The rows of a run, as Markdown tables."""

import os
import re
from pathlib import Path

from bench.rounds import BYTES, RATE, TIME

OURS = "busbridge"


def text_of(value, unit):
    if value is None:
        return "-"
    if unit == RATE:
        return f"{float(f'{value:.3g}'):,.0f}/s"
    if unit == BYTES:
        return f"{value / 2**20:,.0f} MiB" if value >= 2**20 else f"{value:,.0f} B"
    scale, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-4 else (1e6, "µs")
    return f"{float(f'{value * scale:.3g}'):g} {name}"


def cell(row, name, member="value", unit=None):
    return text_of(getattr(row.figures.get(name), member, None), unit or row.unit)


def advantage(row, peer):
    """How many times better busbridge did: more for a rate, less for time and memory."""
    if OURS not in row.figures or peer not in row.figures:
        return "-"
    ratio = row.figures[OURS].value / row.figures[peer].value
    return f"{ratio if row.unit == RATE else 1 / ratio:.1f}x"


def table(heading, titles, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, ["---"] * len(titles), *rows)]
    return "\n".join([f"## {heading}", "", *lines]) if rows else None


def comparison(rows, names):
    peers = [name for name in names if name != OURS] if OURS in names else []
    return table(
        "Beside other brokers",
        ["Workload", *names, *(f"Against {peer}" for peer in peers), "Target"],
        [
            [row.title, *(cell(row, n) for n in names), *(advantage(row, p) for p in peers)]
            + [row.target]
            for row in rows
        ],
    )


def costs(rows, names):
    return table(
        "CPU for each message, and peak resident memory",
        ["Workload", *names, "Load generator"],
        [
            [row.title]
            + [f"{cell(row, n, 'cpu', TIME)}, {cell(row, n, 'memory', BYTES)}" for n in names]
            + [cell(row, names[0], "client_cpu", TIME)]
            for row in rows
            if any(figure.memory for figure in row.figures.values())
        ],
    ).replace("-, -", "-")


def growth(rows):
    return table(
        "Against busbridge's own small case",
        ["Workload", "Small case", "This case", "Share", "Target"]
        + ["CPU for each", "Load generator", "Peak memory"],
        [
            [row.title, cell(row, "small"), cell(row, "large")]
            + [f"{row.figures['large'].value / row.figures['small'].value:.0%}", row.target]
            + [cell(row, "large", cost, TIME) for cost in ("cpu", "client_cpu")]
            + [cell(row, "large", "memory", BYTES)]
            for row in rows
        ],
    )


def conditions(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else os.uname().machine}) and "
        f"{memory:.0f} GiB, shared by broker and client. "
        f"Medians of {options.rounds} alternating rounds of {options.seconds} s."
        + (" A smoke run: sizes are cut and the figures mean nothing." if options.smoke else "")
    )


def render(bench):
    names = [broker.name for broker in bench.brokers]
    alone = [[row.title, cell(row, OURS), row.target] for row in bench.alone]
    parts = (
        conditions(bench.options),
        comparison(bench.compared, names),
        bench.compared and costs(bench.compared, names),
        growth(bench.grown),
        table("Times and sizes", ["Measure", OURS, "Target"], alone),
    )
    return "\n\n".join(filter(None, parts))

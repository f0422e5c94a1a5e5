"""Runs the chosen workloads and prints their figures as Markdown."""

import argparse
import contextlib
import resource
import sys
import tempfile
import traceback
from pathlib import Path

from bench import backlogs, chart, clients, growth, neighbours, operations, rates, report
from bench.brokers import ArtemisBroker, Busbridge, RabbitBroker, SyncDelay
from bench.rounds import Bench
from peers.cache import CACHE

WORKLOADS = {
    workload.__name__.replace("_", "-"): workload
    for module in (rates, clients, backlogs, growth, neighbours, operations)
    for workload in module.WORKLOADS
}
BROKERS = {kind.name.lower(): kind for kind in (Busbridge, RabbitBroker, ArtemisBroker)}


def parse_arguments():
    listing = "\n".join(f"  {name:20}{run.__doc__}" for name, run in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    add("--brokers", default=",".join(BROKERS), help="default: %(default)s")
    add("--rounds", type=int, default=3, help="for each median (default: 3)")
    add("--seconds", type=float, default=1.5, help="measured in each round (default: 1.5)")
    add("--smoke", action="store_true", help="one tiny round each: checks that it all works")
    add("--chart", type=Path, metavar="FILE", help="draw the rates as SVG")
    add("--data", type=Path, default=CACHE, metavar="DIR", help="a folder on the disk to measure")
    add("--profile", type=Path, metavar="FILE", help="perf record busbridge's last round")
    options = parser.parse_args()
    options.brokers = options.brokers.split(",")
    for names, known in ((options.workloads, WORKLOADS), (options.brokers, BROKERS)):
        for name in set(names) - set(known):
            parser.error(f"'{name}' is not one of: {', '.join(known)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    if options.smoke:
        options.rounds, options.seconds = 1, 0.2
    return options


def run_workloads(bench, names):
    """Returns the names of those that failed."""
    failed = []
    for name in names:
        print(f"{name}:", file=sys.stderr)
        try:
            try:
                WORKLOADS[name](bench)
            finally:
                bench.reset()
        except (AssertionError, RuntimeError, OSError):
            traceback.print_exc()
            failed.append(name)
    return failed


def main():
    options = parse_arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    options.data.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory("", "bench-", options.data)))
        syncs = SyncDelay(folder)
        bench = Bench(options, folder, syncs)
        for name in options.brokers:
            bench.brokers.append(BROKERS[name](folder / name, syncs.env))
            stack.callback(bench.brokers[-1].close)
        failed = run_workloads(bench, options.workloads or WORKLOADS)
        print(report.render(bench), flush=True)
        if options.chart:
            options.chart.write_text(chart.render(bench.compared))
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())

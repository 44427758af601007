"""Regimes from a few asynchronous samples: accuracy, forecasts, latency and memory.

For the cylinders, times are in D/U and values are pressure coefficients, and queries come from
later than the training. For the rigs of `bench/rigs.py`, records last 4 s, and a query takes 3 taps
over 0.15 s of another record; each figure pools 4 libraries.
"""

import itertools
import statistics
import tempfile
import time
import tracemalloc
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench import rigs
from bench.harness import Row, optional_data, optional_peer, time_command
from gpu_dr.datasets.cylinder import cylinder_pressure
from gpu_dr.errors import GpuDrWarning
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.evaluation import evaluate_regimes

SEED = 90210
SPAN = 20.0
CASES = ((20, 0.05, 98), (40, 0.10, 95))  # samples, noise, target in per cent
RIG_SAMPLES = 20, 40, 150
RIG_TARGETS = {
    "right": (97, 99, 99),
    "known flagged": (5, 5, 5),
    "right, zeros off by up to 15 Pa": (95, 97, 97),
    "known flagged, zeros off": (5, 5, 5),
    "buffet flagged": (60, 85, 95),
    "burst flagged": (60, 85, 95),
    "loud flagged": (None, None, 80),
    "midway flagged": (None, None, 80),
}


class Flow:
    """Records cut in two, and random queries from the later part."""

    def __init__(self, name, records, dt, n_training, per_regime):
        self.name, self.records, self.dt, self.per_regime = name, records, dt, per_regime
        self.early = {label: series[:n_training] for label, series in records.items()}
        self.late = {label: series[n_training:] for label, series in records.items()}
        self.rng = np.random.default_rng(SEED)

    def queries(self, late, m, noise, count=None, room=0):
        """Times, sensors and values; and each query's label and the last frame of its span."""
        count, reach = count or self.per_regime, round(SPAN / self.dt)
        series, which = np.stack(list(late.values())), np.repeat(range(len(late)), count)
        starts = self.rng.integers(series.shape[1] - reach - room, size=len(which))
        frames = starts[:, None] + self.rng.integers(reach + 1, size=(len(which), m))
        sensors = self.rng.integers(series.shape[2], size=frames.shape)
        values = self.rng.normal(series[which[:, None], frames, sensors], noise)
        return (frames * self.dt, sensors, values), np.array(list(late))[which], starts + reach


def percent(flags):
    return 100 * float(np.mean(flags))


def pysensors_accuracy(flow, m, noise):
    """Its classifier reads its own best m sensors at one instant, and trains on the same noise."""
    if not optional_peer("pysensors"):
        return None
    from pysensors.basis import SVD
    from pysensors.classification import SSPOC

    def snapshots(records):
        x = np.concatenate(list(records.values()))
        return flow.rng.normal(x, noise), np.repeat(range(len(records)), len(x) // len(records))

    (x, y), (x_late, y_late), scores = snapshots(flow.early), snapshots(flow.late), []
    with warnings.catch_warnings(action="ignore"):
        for n_modes in (5, 10, 20, 40):  # the best of several settings, picked on the test data
            peer = SSPOC(SVD(n_modes, random_state=0), n_sensors=m, l1_penalty=0.005).fit(x, y)
            scores.append(percent(peer.predict(x_late[:, peer.selected_sensors]) == y_late))
    return max(scores)


def accuracy_rows(flow, model, device, quick):
    paper = None if quick else RegimeClassifier("lasso", device=device).fit(flow.early, flow.dt)
    for m, noise, target in CASES:
        (times, sensors, values), truth, _ = flow.queries(flow.late, m, noise)
        others = {
            "PySensors": None if quick else pysensors_accuracy(flow, m, noise),
            'method="lasso"': paper
            and percent(paper.classify(times, sensors, values).label == truth),
        }
        note = "; ".join(f"{name} {score:.1f}%" for name, score in others.items() if score)
        right = percent(model.classify(times, sensors, values).label == truth)
        case = f"{m} samples, noise {noise}"
        yield Row(f"{flow.name}: right, {case}", right, target=target, unit="%", note=note)
    (times, sensors, values), truth, _ = flow.queries(flow.late, 20, 0.05)
    slip, gain, offset = flow.rng.uniform(-1, 1, (3, len(truth), 1))
    found = model.classify(
        times * (1 + 0.02 * slip), sensors, values * (1 + gain / 10) + offset / 5
    )
    job = f"{flow.name}: right, 20 samples, noise 0.05, drift within 2%, gain 10%, offset 0.2"
    yield Row(job, percent(found.label == truth), unit="%")


def forecast_row(flow, model):
    """Over one period, ten periods after the samples; sooner where the record ends before."""
    errors, horizons = [], []
    for run, (label, series) in zip(model.runs_, flow.late.items(), strict=True):
        period = round(1 / (run.frequencies[0] * flow.dt))
        horizon = min(10 * period, len(series) - round(SPAN / flow.dt) - period - 1)
        query, _, ends = flow.queries({label: series}, 30, 0.02, 40, horizon + period)
        at = ends[:, None] + horizon + np.arange(period)
        wrong = model.reconstruct(*query, at * flow.dt, 0.02) - series[at]
        errors += list(np.sqrt((wrong**2).mean((1, 2)) / series.var(0).mean()))
        horizons.append(f"{horizon / period:.0f}")
    job = f"{flow.name}: median forecast error, 30 samples, noise 0.02"
    note = f"periods ahead: {', '.join(horizons)}"
    return Row(job, 100 * np.median(errors), target=15, at_most=True, unit="%", note=note)


def unknown_rows(flow, model, strangers):
    """`strangers` pairs a library with a regime that it lacks."""
    asked = [(library, flow.queries(late, 40, 0.02)[0]) for library, late in strangers]
    for noise, how, target in ((0.02, "noise 0.02 given", 90), ("estimate", "any noise", None)):
        flagged = [~library.classify(*query, noise=noise).known for library, query in asked]
        job = f"{flow.name}: new regime flagged unknown, 40 samples, {how}"
        yield Row(job, percent(flagged), target=target, unit="%")
    known = model.classify(*flow.queries(flow.late, 40, 0.02)[0], noise=0.02).known
    job = f"{flow.name}: known regimes flagged unknown"
    yield Row(job, percent(~known), target=5, at_most=True, unit="%")


def noisy_record_rows(flow, stranger, device):
    """Records and queries are equally noisy, and nobody says how much."""
    early = {label: flow.rng.normal(series, 0.02) for label, series in flow.early.items()}
    model, case = (
        RegimeClassifier(device=device).fit(early, flow.dt),
        f"{flow.name}, all noise 0.02",
    )
    flagged = percent(~model.classify(*flow.queries(stranger, 20, 0.02)[0]).known)
    yield Row(f"{case}: new regime flagged unknown, 20 samples", flagged, target=85, unit="%")
    flagged = percent(~model.classify(*flow.queries(flow.late, 20, 0.02)[0]).known)
    yield Row(f"{case}: known regimes flagged unknown", flagged, target=5, at_most=True, unit="%")
    inside = []
    for label, series in flow.late.items():
        query, _, ends = flow.queries({label: series}, 30, 0.02, 10, 200)
        at = ends[:, None] + np.arange(-100, 200, 15)
        mean, std = model.reconstruct(*query, at * flow.dt, return_std=True)
        inside.append(np.abs(flow.rng.normal(series[at], 0.02) - mean) < 1.96 * std)
    yield band_row(case, inside)


def band_row(case, inside):
    share, job = percent(inside), f"{case}: readings within a forecast's 95% band"
    return Row(job, share, target=90, unit="%", agrees=share <= 98, note="and at most 98%")


def rig_rows(name, device, n_libraries, count):
    rig, rng = rigs.RIGS[name], np.random.default_rng(SEED)
    flags, inside = defaultdict(list), []
    for _ in range(n_libraries):
        model = RegimeClassifier(device=device).fit(rigs.training(rig, rng), rigs.DT)
        for regime, m in itertools.product(rig.regimes, RIG_SAMPLES):
            found = model.classify(*rigs.queries(rig, regime, count, m, rng))
            if regime not in rigs.KNOWN:
                flags[f"{regime} flagged", m].append(~found.known)
                continue
            shifted = model.classify(*rigs.queries(rig, regime, count, m, rng, zeros=15))
            flags["right", m].append(found.label == regime)
            flags["known flagged", m].append(~found.known)
            flags["right, zeros off by up to 15 Pa", m].append(shifted.label == regime)
            flags["known flagged, zeros off", m].append(~shifted.known)
        for regime in rigs.KNOWN:
            for series in rig.record(regime, 4000, rng).reshape(10, 400, -1):
                rows, taps = rng.integers(150, size=40), rng.choice(rig.taps, 40)
                query, at = (rows * rigs.DT, taps, series[rows, taps]), np.arange(0, 400, 8)
                mean, std = model.reconstruct(*query, at * rigs.DT, return_std=True)
                inside.append(np.abs(series[at] - mean) < 1.96 * std)
    for what, targets in RIG_TARGETS.items():
        for m, target in zip(RIG_SAMPLES, targets, strict=True):
            job, share = f"{name}, {m} samples: {what}", percent(flags[what, m])
            yield Row(job, share, target=target, at_most=what.startswith("known"), unit="%")
    yield band_row(name, inside)


def long_log_rows(device, n_rows=300_000):
    rig, rng = rigs.RIGS["aerofoil"], np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as folder:
        library, log = Path(folder, "library.h5"), Path(folder, "log.csv")
        RegimeClassifier(device=device).fit(rigs.training(rig, rng), rigs.DT).save(library)
        rows = [np.arange(n_rows) * rigs.DT, rig.record("bubble", n_rows, rng)[:, rig.taps]]
        np.savetxt(log, np.column_stack(rows), "%.3f", ",", header="time,1,4,6", comments="")
        command = "regimes", "classify", library, log, "--window", 0.15, "--device", device
        seconds, text = time_command(*command)
    job = f"gpu-dr regimes classify --window, {n_rows:,} rows of 3 turbulent taps"
    yield Row(job, seconds, agrees="bubble" in text and "stall" not in text)


def placement_rows(flow, device):
    for count in (2, 4, 8):
        placed = evaluate_regimes(
            flow.records,
            flow.dt,
            classifier=RegimeClassifier(device=device),
            samples=[20],
            noise=[0.1],
            span=SPAN,
            n_queries=200,
            n_sensors=count,
            seed=SEED,
        ).placement
        job = f"{flow.name}: wrong, 20 samples from {count} proposed sensors, noise 0.1"
        wrong = 100 - 100 * np.array([placed.accuracy, placed.random_accuracies.mean()])
        yield Row(job, wrong[0], "random sensors", wrong[1], unit="%")


def speed_rows(flow, device, n_queries):
    early = {label: flow.rng.normal(series, 0.05) for label, series in flow.early.items()}
    model = RegimeClassifier(device=device).fit(early, flow.dt)
    for m in (20, 40):
        seconds = []
        for query in zip(*flow.queries(flow.late, m, 0.05, 40)[0], strict=True):
            start = time.perf_counter()
            model.classify(*query)
            seconds.append(time.perf_counter() - start)
        median = 1e3 * statistics.median(seconds)
        yield Row(f"one query of {m} samples", median, target=2, at_most=True, unit="ms")
    columns, truth, _ = flow.queries(flow.late, 20, 0.05, n_queries // 6 + 1)
    batch = [column[:n_queries] for column in columns]
    start = time.perf_counter()
    labels = model.classify(*batch).label
    seconds, right = time.perf_counter() - start, percent(labels == truth[:n_queries])
    yield Row(f"{n_queries:,} queries of 20 samples", seconds, note=f"{right:.1f}% right")
    model.memory_limit = limit = 64e6
    tracemalloc.start()
    agrees = bool((model.classify(*batch).label == labels).all())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    job = f"peak host memory for {n_queries:,} queries under a limit of {limit / 1e6:.0f} MB"
    yield Row(job, peak / 1e6, target=limit / 1e6, at_most=True, unit="MB", agrees=agrees)


def command_rows(flow, device):
    """Start-up included: a table for each regime, and a log that passes through them all."""
    header = ",".join(["time", *(f"p{n}" for n in range(64))])

    def write(path, series):
        rows = np.column_stack([flow.dt * np.arange(len(series)), series])
        np.savetxt(path, rows, "%.4f", ",", header=header, comments="")
        return path

    with tempfile.TemporaryDirectory() as folder:
        tables = [write(Path(folder, f"{k}.csv"), series) for k, series in flow.early.items()]
        passage = np.concatenate([series[:500] for series in flow.late.values()])
        log = write(Path(folder, "log.csv"), flow.rng.normal(passage, 0.05))
        library, place = Path(folder, "library.h5"), ("--device", device)
        seconds, _ = time_command("regimes", "fit", *tables, "-o", library, "--overwrite", *place)
        yield Row("gpu-dr regimes fit, 6 tables of 450 x 64", seconds)
        options = "--window", SPAN, "--noise", 0.05, *place
        seconds, text = time_command("regimes", "classify", library, log, *options)
        agrees = [line.split()[-1] for line in text.splitlines()] == list(flow.late)
        yield Row("gpu-dr regimes classify --window, a log of 3,000 x 64", seconds, agrees=agrees)


def controlled_cylinder_rows(device):
    if not (path := optional_data("cylinder_pressure/cylinder_pressure.npz")):
        return
    with np.load(path) as data:  # settled from 4 s on; U = 1 m/s and D = 0.1 m
        records = dict(zip(data["regime"].tolist(), 2 * data["pressure"][:, 400:], strict=True))
    flow = Flow("controlled cylinder", records, 0.1, 140, 500)

    def library(without=None):
        early = {label: series for label, series in flow.early.items() if label != without}
        return RegimeClassifier(device=device).fit(early, flow.dt)

    model = library()
    yield from accuracy_rows(flow, model, device, quick=False)
    yield forecast_row(flow, model)
    strangers = [(library(label), {label: series}) for label, series in flow.late.items()]
    yield from unknown_rows(flow, model, strangers)


def rows(device, quick):
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # of unknown queries
        yield from all_rows(device, quick)


def all_rows(device, quick):
    records, dt = cylinder_pressure()
    stranger = {"Re250": records.pop("Re250")}
    flow = Flow("Re 60 to 200", records, dt, 450, 200 if quick else 500)
    model = RegimeClassifier(device=device).fit(flow.early, dt)
    yield from accuracy_rows(flow, model, device, quick)
    yield forecast_row(flow, model)
    yield from unknown_rows(flow, model, [(model, stranger)])
    yield from noisy_record_rows(flow, stranger, device)
    if not quick:
        for name in rigs.RIGS:
            yield from rig_rows(name, device, 4, 100)
        yield from long_log_rows(device)
        yield from placement_rows(flow, device)
        yield from controlled_cylinder_rows(device)
        yield from command_rows(flow, device)
    yield from speed_rows(flow, device, 3000 if quick else 100_000)

"""A whole load test: gather the material, start the processes, take the steps, clean up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from lookalike.client import Client
from lookalike.errors import InvalidInputError
from lookalike.load.crew import Crew, hired
from lookalike.load.material import Material, gather
from lookalike.load.own_products import removed_afterwards
from lookalike.load.plan import Kind, Pace, Plan, Thresholds
from lookalike.load.results import Report, Step, summarise
from lookalike.load.sweep import highest_rate

_WARM_UP_SHARE = 0.1  # of the ids, when each is asked once
_KEPT_UP = 0.95  # of a step's calls, answered within the step
Announce = Callable[[str], None]


def measure(
    plan: Plan, paces: Sequence[Pace], thresholds: Thresholds, announce: Announce = lambda _: None
) -> Report:
    """One step at each pace."""
    with _prepared(plan, announce) as (crew, material):
        report = Report(plan, thresholds, material.description)
        for pace, ids in zip(paces, _shares(material.ids, plan, len(paces)), strict=True):
            announce(f"Measuring {pace}")
            step = summarise(crew.step(pace, *ids), plan, pace, thresholds)
            report.steps.append(step)
            report.missed += [f"at {pace}, {reason}" for reason in step.missed]
    return report


def sweep(
    plan: Plan, first: Pace, thresholds: Thresholds, announce: Announce = lambda _: None
) -> Report:
    """Find the highest rate within the thresholds, starting from the throughput at `first`."""
    each = replace(thresholds, min_throughput=None)
    with _prepared(plan, announce) as (crew, material):
        report = Report(plan, thresholds, material.description)

        def take(pace: Pace) -> Step:
            announce(f"Measuring {pace}")
            step = summarise(crew.step(pace, material.ids, material.ids), plan, pace, each)
            # A queue that grows all through a short step can still be within a generous p99.
            if pace.rate and step.throughput * step.seconds + 1 < _KEPT_UP * step.calls:
                step.missed.append("the server did not keep up")
            report.steps.append(step)
            return step

        guess = float(f"{take(first).throughput:.3g}")
        report.highest_rate = highest_rate(
            lambda rate: not take(Pace(rate=rate)).missed, guess, lowest=1 / plan.seconds
        )
    if report.highest_rate is None:
        report.missed.append(f"no rate held; at the lowest, {report.steps[-1].missed[0]}")
    elif report.highest_rate < (thresholds.min_throughput or 0):
        report.missed.append(f"the highest rate is below {thresholds.min_throughput:g} calls/s")
    return report


@contextmanager
def _prepared(plan: Plan, announce: Announce) -> Iterator[tuple[Crew, Material]]:
    with Client(plan.target) as client:
        material = gather(client, plan)
        announce(f"Using {material.description}")
        with (
            removed_afterwards(client) if plan.kind is Kind.MIXED else nullcontext(),
            hired(plan, material) as crew,
        ):
            yield crew, material


def _shares(ids: list[str], plan: Plan, steps: int) -> list[tuple[list[str], list[str]]]:
    """For each step, the ids of its warm-up and of its counted time."""
    if not plan.once:
        return [(ids, ids)] * steps
    spare = max(1, int(_WARM_UP_SHARE * len(ids)))
    if len(ids) - spare < steps * plan.processes:
        raise InvalidInputError(f"{len(ids)} ids are too few to ask each only once")
    return [(ids[:spare], ids[spare + number :: steps]) for number in range(steps)]

"""The pruned search beside lmSubsets and leaps."""

import math
import re
import statistics
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import fastsubset as fs
from benchmarks.measure import Settings, Timed, duration, installed, print_table, timed, times
from benchmarks.peers import Answer, ask_peer, installed_peers
from benchmarks.problems import (
    DataSet,
    affordable_size,
    compile_searches,
    real_sets,
    refit_rss,
    simulate,
    simulated_sets,
)
from fastsubset.running.options import usable_cores

# Shorter searches by a peer measure its overhead, and stay out of the summary.
_LONG = 0.5
_TINY_SHAPES = ((45, 5), (100, 12), (263, 19), (800, 16))
_TINY_KINDS = (("independent", "noise"), ("independent", "sparse"), ("equicorrelated", "dense"))


class Race(NamedTuple):
    data: DataSet
    max_size: int | None
    """None for the best model by BIC."""
    ours: Timed
    peers: dict[str, Answer | None]

    @property
    def task(self) -> str:
        every = self.max_size == self.data.X.shape[1]
        return "BIC" if self.max_size is None else "every size" if every else f"sizes to {self.max_size}"


def run(settings: Settings) -> None:
    compile_searches()
    peers = installed_peers()
    named = (
        ", ".join(f"{package} {version}" for package, version in peers.items()) or "none is installed in R"
    )
    reused = f" Peers' times in {settings.peer_times} are reused." if settings.peer_times else ""
    races: list[Race] = []

    def rows() -> Iterator[list[object]]:
        for data, max_size in tasks(settings):
            # leaps has no search by a criterion.
            asked = [peer for peer in peers if max_size or peer != "leaps"]
            answers = {peer: ask_peer(peer, data, max_size, settings) for peer in asked}
            races.append(Race(data, max_size, search(data, max_size, 1, settings), answers))
            yield describe(races[-1], peers)

    print_table(
        f"Whole calls on one thread, stopped after {settings.cap:g} s. Peers: {named}.{reused}",
        [
            "Data",
            "n x p",
            "Search",
            "fastsubset",
            *(cell for peer in peers for cell in (peer, "Ratio")),
            "Models",
        ],
        rows(),
    )
    print_table(
        f"Ratios where the peer took {_LONG} s or more. A peer that was stopped counts with the cap, which "
        "understates them; a search that neither side finished is left out.",
        ["Peer", "Search", "Problems", "Geometric mean", "Least"],
        summaries(races, peers),
    )
    if "lmSubsets" in peers:
        print_table(
            "Searches so small that the call itself takes most of the time.",
            ["Data", "n x p", "Search", "fastsubset", "lmSubsets", "Ratio", "Models"],
            (describe(race, ["lmSubsets"]) for race in tiny_races(settings)),
        )
    if usable_cores() > 1:
        print_table(
            "The longest of these searches that ended, on more threads.",
            ["Data", "p", "Search", "One thread", f"All threads ({usable_cores()})", "Speed-up"],
            scaling(races, settings),
        )
    if settings.plot and peers and installed("matplotlib"):
        draw(races, peers, settings.plot)


def tasks(settings: Settings) -> Iterator[tuple[DataSet, int | None]]:
    widths = (44, 52, 60) if settings.full else (44,)
    for data in [*real_sets(settings), *(data for p in widths for data in simulated_sets(settings, p))]:
        n, p = data.X.shape
        yield data, affordable_size(data.X)
        if p <= 70 and p < n - 1:
            yield data, None
            if settings.full and affordable_size(data.X) < p:
                yield data, p


def tiny_races(settings: Settings) -> Iterator[Race]:
    for (n, p), kind in product(_TINY_SHAPES, _TINY_KINDS):
        if re.search(settings.only, name := ", ".join(kind)):
            data = DataSet(name, *simulate(p, *kind, n=n))
            for max_size in (p, None):
                answers = {"lmSubsets": ask_peer("lmSubsets", data, max_size, settings)}
                yield Race(data, max_size, search(data, max_size, 1, settings), answers)


def search(data: DataSet, max_size: int | None, n_jobs: int, settings: Settings) -> Timed:
    wanted: dict[str, Any] = {"max_size": max_size} if max_size else {"criterion": "bic"}
    # The peers leave out the empty model.
    options = {"min_size": 1, "n_jobs": n_jobs, "time_limit": settings.cap, "progress": False}
    return timed(fs.best_subset, data.X, data.y, **wanted, **options)


def describe(race: Race, peers: Iterable[str]) -> list[object]:
    seconds, found = race.ours
    cells = [duration(seconds) if found.exact else f"gap {found.gap:.1%}"]
    for peer in peers:
        if (answer := race.peers.get(peer)) is None:
            cells += ["failed" if peer in race.peers else "", ""]
        else:
            over = "> " if answer.models is None else ""
            cells += [
                over + duration(answer.seconds),
                over + times(answer.seconds / seconds) if found.exact else "",
            ]
    return [race.data.name, "{} x {}".format(*race.data.X.shape), race.task, *cells, verdict(race)]


def verdict(race: Race) -> str:
    """Whether the answers agree. Where the columns differ, a refit judges them."""
    _, X, y = race.data
    found, n = race.ours.result, len(y)
    finished = {peer: answer.models for peer, answer in race.peers.items() if answer and answer.models}
    if not (found.exact and finished):
        return ""

    def score(columns: Any) -> float:
        return refit_rss(X, y, columns) * n ** (len(columns) / n)  # ranks as BIC does

    differences = set()
    for peer, models in finished.items():
        if len(models) != len(found.models):
            differences.add(f"{peer} gives {len(models)} of {len(found.models)}")
            continue
        for theirs, ours in zip(models, found.models, strict=True):
            if tuple(theirs) != ours.columns and not math.isclose(score(theirs), score(ours.columns)):
                differences.add(
                    f"{peer} is {'worse' if score(theirs) > score(ours.columns) else '**better**'}"
                )
    return ", ".join(sorted(differences)) or "same"


def summaries(races: list[Race], peers: Iterable[str]) -> Iterator[list[object]]:
    for peer in peers:
        ratios: dict[str, list[float]] = {"by size": [], "by BIC": []}
        ended = []
        for race in races:
            answer = race.peers.get(peer)
            if answer and answer.seconds >= _LONG and (race.ours.result.exact or answer.models):
                ratio = answer.seconds / race.ours.seconds
                ratios["by size" if race.max_size else "by BIC"].append(ratio)
                ended += [ratio] * (answer.models is not None)
        if all(ratios.values()):
            ratios["both"] = ratios["by size"] + ratios["by BIC"]
        for name, values in (*ratios.items(), ("those that it finished", ended)):
            if values:
                yield [peer, name, len(values), times(statistics.geometric_mean(values)), times(min(values))]


def scaling(races: list[Race], settings: Settings) -> Iterator[list[object]]:
    ended = sorted((race for race in races if race.ours.result.exact), key=lambda race: race.ours.seconds)
    for race in ended[-4:]:
        one, many = race.ours.seconds, search(race.data, race.max_size, usable_cores(), settings).seconds
        yield [
            race.data.name,
            race.data.X.shape[1],
            race.task,
            duration(one),
            duration(many),
            times(one / many),
        ]


def draw(races: list[Race], peers: Iterable[str], path: Path) -> None:
    """Each search is a point: a peer's time against ours."""
    from matplotlib.figure import Figure

    picture = Figure(figsize=(7, 5), layout="constrained")
    ax = picture.subplots()
    for peer, colour in zip(peers, ("tab:blue", "tab:orange"), strict=False):
        for stopped in (False, True):
            points = [
                (race.ours.seconds, answer.seconds)
                for race in races
                if race.ours.result.exact
                and (answer := race.peers.get(peer))
                and (not answer.models) == stopped
            ]
            if points:
                style = {"marker": "^", "facecolors": "none"} if stopped else {"facecolors": colour}
                label = f"{peer}, stopped unfinished" if stopped else peer
                ax.scatter(*zip(*points, strict=True), edgecolors=colour, label=label, **style)
    ax.set(xscale="log", yscale="log", xlabel="fastsubset, seconds", ylabel="Peer, seconds")
    ax.set_title("Time to prove the best subsets, on one thread")
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    for ratio in (1, 10, 100, 1000, 10_000):
        ax.plot([left, right], [ratio * left, ratio * right], color="0.8", linewidth=0.8, zorder=0)
        end = min(right, top / ratio)
        if end > left and ratio * end > bottom:
            label = f"{ratio:,}x" if ratio > 1 else "equal"
            ax.annotate(
                label, (end, ratio * end), (-4, -12), textcoords="offset points", ha="right", color="0.4"
            )
    ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.legend(loc="lower right")
    picture.savefig(path, dpi=110)

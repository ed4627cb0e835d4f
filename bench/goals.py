"""The project's goals for speed and size, each worked out from the results."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from .comparison import Comparison, ratio
from .engines import SMALL_LAYOUTS, PgSearch, PgTextsearch
from .suites import OTHER_SIZES
from .workloads import CORE, WORKLOADS
from .writes import UPDATE_ROUNDS


@dataclass(frozen=True)
class Goal:
    title: str
    measured: float | None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self) -> bool:
        return (
            self.measured is not None
            and (self.at_least is None or self.measured >= self.at_least)
            and (self.at_most is None or self.measured <= self.at_most)
        )


def goals(c: Comparison) -> list[Goal]:
    return [*_against_peers(c), *_against_ourselves(c), *_writing(c), *_at_other_sizes(c)]


def _core(group: str) -> list[str]:
    return [f"{group}/{workload.name}" for workload in CORE]


def _against_peers(c: Comparison) -> Iterator[Goal]:
    leads = [lead for key in _core("search") if (lead := c.lead(key))]
    is_whole = len(leads) == len(CORE)
    yield Goal("Lead on the worst main workload", min(leads) if is_whole else None, at_least=2)
    mean = statistics.geometric_mean(leads) if is_whole else None
    yield Goal("Lead on the main workloads, geometric mean", mean, at_least=4)
    for share in ("10", "1", "0.1"):
        lead = c.lead_over(PgTextsearch.name, f"search/btree-{share}", f"search/filter-{share}")
        yield Goal(f"Lead over pg_textsearch, both with a btree keeping {share}%", lead, at_least=1)


def _against_ourselves(c: Comparison) -> Iterator[Goal]:
    def slowdown(name: str, baseline: str = "short") -> float | None:
        return ratio(c.mean(f"search/{name}"), c.mean(f"search/{baseline}"))

    def added_time(name: str) -> float | None:
        whole, baseline = c.mean(f"turns/{name}"), c.mean("turns/bodies")
        return whole - baseline if whole and baseline else None

    for share in ("10", "1", "0.1"):
        title = f"Filter column keeping {share}% ÷ no filter"
        yield Goal(title, slowdown(f"filter-{share}"), at_most=3)
    yield Goal("Row security ÷ WHERE", slowdown("row-security", "filter-1"), at_most=2)
    yield Goal("Title and body ÷ body", slowdown("fields"), at_most=1.5)
    given = ratio(c.mean("turns/parameters"), c.mean("turns/short"))
    yield Goal("k1 and b in the query ÷ in the index", given, at_most=1.05)

    plain = c.median("search/short")
    typed = c.ours("search/keystrokes")
    labels = set(typed.labels[: typed.timed_queries]) if typed else set()
    slowest = max(typed.percentile(50, label) for label in labels) if typed else None
    yield Goal("Slowest kind of keystroke ÷ short, medians", ratio(slowest, plain), at_most=10)
    yield Goal("Two typos ÷ short, medians", ratio(c.median("search/typos"), plain), at_most=10)
    snippets = ratio(added_time("snippets"), added_time("headlines"))
    yield Goal("Time added by ten snippets ÷ by ts_headline", snippets, at_most=0.1)
    yield Goal("First search on a new connection, ms", c.mean("search/connection"), at_most=5)
    yield Goal("A connection's memory, MB", c.figure("search/connection-megabytes"), at_most=32)


def _writing(c: Comparison) -> Iterator[Goal]:
    def against_best_rate(key: str) -> float | None:
        return ratio(c.figure(key), max(c.peer_figures(key), default=None))

    quickest = min(c.peer_figures("build/seconds"), default=None)
    yield Goal("Lead in building", ratio(quickest, c.figure("build/seconds")), at_least=2)
    yield Goal("Cores kept busy by a build", c.figure("build/cores"), at_least=1.5)
    yield Goal("Lead in COPY", against_best_rate("writes/copied-a-second"), at_least=2)
    yield Goal("Lead in one-row INSERTs", against_best_rate("writes/inserts-a-second"), at_least=1)
    yield Goal("Slowest INSERT, ms", c.figure("writes/slowest-insert-ms"), at_most=100)

    size = ratio(c.figure("build/megabytes"), c.figure("build/megabytes", PgSearch.name))
    yield Goal("Size ÷ pg_search's", size, at_most=1)
    bare = c.figure("build/megabytes-without-positions")
    size = ratio(bare, c.figure("build/megabytes", PgTextsearch.name))
    yield Goal("Size without positions ÷ pg_textsearch's", size, at_most=0.5)

    after = ratio(c.mean("writes/after-inserts"), c.mean("writes/fresh"))
    yield Goal("Search after the INSERTs ÷ before", after, at_most=2)
    beside = ratio(c.plain_mean("writes/beside-writer"), c.plain_mean("writes/fresh"))
    yield Goal("Search beside a writer ÷ alone", beside, at_most=2)

    sizes = [s for n in range(UPDATE_ROUNDS + 1) if (s := c.figure(f"updates/megabytes-{n}"))]
    is_whole, half = len(sizes) > UPDATE_ROUNDS, UPDATE_ROUNDS // 2
    growth = sizes[-1] / sizes[0] if is_whole else None
    yield Goal(f"Size after {UPDATE_ROUNDS} updates of every row ÷ fresh", growth, at_most=3)
    growth = sizes[-1] / max(sizes[: half + 1]) if is_whole else None
    yield Goal(f"That size ÷ the largest in the first {half} rounds", growth, at_most=1.05)


def _at_other_sizes(c: Comparison) -> Iterator[Goal]:
    for group, title in OTHER_SIZES.items():
        lead = c.least_lead(f"{group}/{workload.name}" for workload in WORKLOADS)
        is_small = group in {layout.value for layout in SMALL_LAYOUTS}
        yield Goal(f"Least lead: {title}", lead, at_least=1 if is_small else 2)
    for name, title in (("seconds", "Build time"), ("megabytes", "Size")):
        growth = ratio(c.figure(f"tenfold-build/{name}"), c.figure(f"build/{name}"))
        yield Goal(f"{title} at ten times the size ÷ at one", growth, at_most=12)
    share = ratio(
        c.figure("tenfold-build/memory-megabytes"), c.figure("tenfold-build/allowed-megabytes")
    )
    yield Goal("Build memory at ten times the size ÷ maintenance_work_mem", share, at_most=1)
    memory = c.figure("tenfold/connection-megabytes")
    yield Goal("A connection's memory at ten times the size, MB", memory, at_most=32)

"""Ratios between results. Each is None when something that it needs was not measured."""

from collections.abc import Iterable
from dataclasses import dataclass

from .engines import ENGINES, OURS
from .results import Results, Timing

PEERS = [name for name in ENGINES if name != OURS.name]

# Two engines did the same work if one returned or counted this share of the other's rows.
ENOUGH_ROWS = 0.9


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


@dataclass(frozen=True)
class Comparison:
    results: Results

    def ours(self, key: str) -> Timing | None:
        """A wrong answer's time counts for nothing."""
        timing = self.results.timing(OURS.name, key)
        return timing if timing and not timing.fault else None

    def mean(self, key: str) -> float | None:
        return timing.mean() if (timing := self.ours(key)) else None

    def plain_mean(self, key: str) -> float | None:
        return timing.plain_mean() if (timing := self.ours(key)) else None

    def median(self, key: str) -> float | None:
        return timing.percentile(50) if (timing := self.ours(key)) else None

    def figure(self, key: str, engine: str = OURS.name) -> float | None:
        return self.results.figure(engine, key)

    def peer_figures(self, key: str) -> list[float]:
        return [value for peer in PEERS if (value := self.figure(key, peer)) is not None]

    def lead_over(self, peer: str, key: str, peer_key: str | None = None) -> float | None:
        ours, theirs = self.ours(key), self.results.timing(peer, peer_key or key)
        return ours.lead_over(theirs) if ours and theirs else None

    def fastest_peer(self, key: str) -> str | None:
        leads = {peer: lead for peer in PEERS if (lead := self.lead_over(peer, key))}
        return min(leads, key=leads.__getitem__, default=None)

    def lead(self, key: str) -> float | None:
        """How many times faster we are than the fastest peer."""
        peer = self.fastest_peer(key)
        return self.lead_over(peer, key) if peer else None

    def least_lead(self, keys: Iterable[str]) -> float | None:
        return min((lead for key in keys if (lead := self.lead(key))), default=None)

    def rows_agree(self, peer: str, key: str) -> bool:
        ours, theirs = self.ours(key), self.results.timing(peer, key)
        if not ours or not theirs:
            return True
        shared = min(ours.timed_queries, theirs.timed_queries)
        fewer, more = sorted(sum(timing.sizes[:shared]) for timing in (ours, theirs))
        return fewer >= ENOUGH_ROWS * more

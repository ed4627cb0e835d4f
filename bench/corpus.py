"""The passages, and the table rows made of them."""

import hashlib
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

TABLE = "CREATE TABLE docs (id int, title text, body text, tenant int, stars int)"
COLUMNS = "id, title, body, tenant, stars"

# Tenants come in three sizes, so that `tenant = n` can keep 0.1%, 1% or 10% of the rows.
SMALL_TENANTS = range(300)
MEDIUM_TENANTS = range(300, 330)
LARGE_TENANTS = range(330, 334)
_TENANT_BY_THOUSANDTH = [*SMALL_TENANTS, *[*MEDIUM_TENANTS] * 10, *[*LARGE_TENANTS] * 100]


class Corpus:
    """A file in COPY's text format whose last column is the body, after the title if it has one."""

    def __init__(self, path: Path, limit: int | None = None) -> None:
        with path.open("rb") as file:
            self._lines = list(islice(file, limit))
        if not self._lines:
            raise SystemExit(f"{path} has no passages")
        sample = self._lines[:: len(self) // 1000 + 1]
        self.identity = f"{len(self)}-{hashlib.sha256(b''.join(sample)).hexdigest()[:6]}"

    def __len__(self) -> int:
        return len(self._lines)

    def body(self, number: int) -> str:
        return self._passage(number)[1].decode()

    def rows(self, numbers: range) -> Iterator[bytes]:
        """COPY lines for `COLUMNS`. Numbers past the end of the corpus give synthetic passages."""
        rng = random.Random(numbers.start)
        for number in numbers:
            if number < len(self):
                title, body = self._passage(number)
            else:
                title, body = self._splice(number, rng)
            tenant = rng.choice(_TENANT_BY_THOUSANDTH)
            stars = min(int(rng.paretovariate(0.8)) - 1, 100_000)
            yield b"%d\t%s\t%s\t%d\t%d\n" % (number + 1, title, body, tenant, stars)

    def _passage(self, number: int) -> tuple[bytes, bytes]:
        *others, body = self._lines[number].rstrip(b"\r\n").split(b"\t")
        return others[-1] if others else b"", body

    def _splice(self, number: int, rng: random.Random) -> tuple[bytes, bytes]:
        """Half of one passage and half of another: mere copies would make every score a tie."""
        title, body = self._passage(number % len(self))
        first = body.split()
        second = self._passage(rng.randrange(len(self)))[1].split()
        words = first[: len(first) // 2] + second[len(second) // 2 :]
        if words and rng.random() < 0.5:
            # A larger collection has a larger vocabulary too.
            words[rng.randrange(len(words))] += b"x%c" % (ord("a") + number // len(self) % 26)
        return title, b" ".join(words)

"""A cluster as one client holds it: started or joined on demand, and started again if it has gone."""

from collections.abc import Callable

from ringcheck.cluster.engines import Engines
from ringcheck.cluster.lease import KeeperGone, Lease
from ringcheck.cluster.where import Where


class Cluster:
    def __init__(self, where: Where, get_lease: Callable[[], Lease], held: Lease | None = None) -> None:
        self.where = where
        self._get_lease = get_lease
        self._names = [node.name for node in where.nodes]
        self._engines = Engines(held, self._names) if held else None

    def engines(self, retry_failed: bool, progress: Callable[[str], None]) -> Engines:
        try:
            return self._ready(retry_failed, progress)
        except KeeperGone:
            self.close()
            return self._ready(retry_failed, progress)

    def _ready(self, retry_failed: bool, progress: Callable[[str], None]) -> Engines:
        if self._engines is None:
            progress("starting engines")
            self._engines = Engines(self._get_lease(), self._names)
        self._engines.ensure(retry_failed, progress)
        return self._engines

    def close(self) -> None:
        engines, self._engines = self._engines, None
        if engines is not None:
            engines.close()

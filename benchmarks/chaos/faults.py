"""The faults. Each returns when the cluster could first begin to recover: at a kill, or when a server is back."""

import signal
import time
from contextlib import suppress

from prebrief import UnavailableError

_AIM_SECONDS = 8


class Rig:
    """The nodes and servers of one run."""

    def __init__(self, cluster, redis, postgres, model, command, chance, outage_seconds):
        self.outage_seconds = outage_seconds
        self.cluster, self.redis, self.postgres, self.chance = cluster, redis, postgres, chance
        self.lease = cluster.client.settings.worker.lease_seconds
        self._model, self._command = model, command
        self._nodes = {}
        self._frozen = []

    def restore(self, count):
        """Thaw what is frozen, and replace what is dead."""
        while self._frozen:
            process, thaw_at = self._frozen.pop()
            time.sleep(max(0.0, thaw_at - time.monotonic()))
            process.send_signal(signal.SIGCONT)
        for process in [self.cluster.spawn(*self._command) for _ in range(count - len(self._nodes))]:
            self._nodes[process] = patiently(self.cluster.name_of, process)

    @property
    def exits(self):
        """Of nodes that no fault killed."""
        return [process.returncode for process in self._nodes if process.poll() is not None]

    def kill_building(self):
        return self._kill(*self._catch())

    def kill_calling(self):
        call = self._model.hold_next_call(_AIM_SECONDS)
        return self._kill(self.cluster.caller_of(call) if call else next(iter(self._nodes)), time.monotonic())

    def freeze(self):
        process, at = self._catch()
        self._frozen.append((process, at + self.lease * 1.3))
        return at

    def kill_redis(self):
        self._await_work()
        self.redis.kill()
        time.sleep(self.chance.uniform(0.1, 0.5) * self.lease)
        self.redis.start()
        return time.monotonic()

    def flush_redis(self):
        self._await_work()
        with self.redis.connect() as connection:
            connection.flushall()
        return time.monotonic()

    def restart_postgres(self):
        self._await_work()
        self.postgres.stop()
        time.sleep(self.chance.uniform(0.05, 0.2) * self.lease)
        self.postgres.start()
        return time.monotonic()

    def fail_postgres_over(self):
        self._await_work()
        self.postgres.fail_over()
        return time.monotonic()

    def model_outage(self):
        self._model.is_down = True
        time.sleep(self.outage_seconds)
        self._model.is_down = False
        return time.monotonic()

    def all_at_once(self):
        self.kill_building()
        self.redis.kill()
        self.postgres.stop()
        self.postgres.start()
        self.redis.start()
        return time.monotonic()

    def _kill(self, process, at):
        self.cluster.kill(process)
        del self._nodes[process]
        return at

    def _catch(self):
        """Stop a node while turns that it claimed are being built. A fault that hits an idle node shows nothing."""
        give_up = time.monotonic() + _AIM_SECONDS
        while True:
            is_last_try = time.monotonic() > give_up
            busy = self._await_work() or list(self._nodes)
            process = self.chance.choice(busy)
            process.send_signal(signal.SIGSTOP)
            at, held = time.monotonic(), self._building(process)
            # Other nodes may be running the tasks of its turns, and then soon finish them.
            time.sleep(0.5)
            if is_last_try or held & self._building(process):
                return process, at
            process.send_signal(signal.SIGCONT)

    def _building(self, process):
        sql = "SELECT pk FROM turns WHERE due_at IS NOT NULL AND state = 'gathering' AND node = :node"
        return {row.pk for row in patiently(self.cluster.rows, sql, node=self._nodes[process])}

    def _await_work(self):
        give_up = time.monotonic() + _AIM_SECONDS
        while not (busy := [process for process in self._nodes if self._building(process)]):
            if time.monotonic() > give_up:
                break
            time.sleep(0.05)
        return busy


def patiently(look, *arguments, **named):
    """The first use of a connection after a restart fails."""
    for _ in range(50):
        with suppress(UnavailableError):
            return look(*arguments, **named)
        time.sleep(0.1)
    return look(*arguments, **named)


FAULTS = {
    "kill-building": Rig.kill_building,
    "kill-calling": Rig.kill_calling,
    "freeze": Rig.freeze,
    "redis-kill": Rig.kill_redis,
    "redis-flush": Rig.flush_redis,
    "postgres-restart": Rig.restart_postgres,
    "all-at-once": Rig.all_at_once,
}
MANAGED_FAULTS = {"postgres-failover": Rig.fail_postgres_over, "model-outage": Rig.model_outage}

"""An upgrade finds the release's tasks in Redis, under their names and in their queues."""

import json
import os
import subprocess
import sys

from tests.release import stored
from tests.support.servers import eventually

QUEUES = {f"prebrief.{name}" for name in ("assemble", "providers", "model", "background")}
TASKS = {
    f"prebrief.{name}"
    for name in ("decide", "facts", "history", "summary", "verbosity", "provider", "join", "respond", "job")
}
PRINT_NAMES = """
import json
from prebrief.workers.celery import app
print(json.dumps([list(app.tasks), list(app.amqp.queues)]))
"""


def test_the_names_of_tasks_and_queues_stay(redis_server):
    environment = os.environ | {"PREBRIEF_REDIS_URL": redis_server.url}
    tasks, queues = json.loads(subprocess.check_output([sys.executable, "-c", PRINT_NAMES], env=environment))
    assert set(tasks) >= TASKS
    assert set(queues) >= QUEUES


def test_a_worker_runs_the_tasks_that_the_release_queued(notes, database_url, redis_server, cluster):
    tasks = notes["tasks"]
    assert {task["headers"]["task"] for task in tasks} == TASKS
    # No lease may end, or recovery would do the work of a task that failed.
    turns, jobs = (
        "turns WHERE state IN ('gathering', 'responding') AND node != 'outside'",
        "jobs WHERE state = 'running'",
    )
    stored.sql(database_url, "UPDATE turns SET due_at = 1e11 WHERE state IN ('gathering', 'responding')")
    stored.sql(database_url, "UPDATE jobs SET due_at = 1e11 WHERE state = 'running'")
    leased_turns = [turn for (turn,) in stored.sql(database_url, f"SELECT id FROM {turns}")]
    ((job,),) = stored.sql(database_url, f"SELECT pk FROM {jobs}")
    assert len(leased_turns) == 4

    with redis_server.connect() as redis:
        for key, parts in notes["batches"].items():
            redis.hset(key, mapping=parts)
        for task in tasks:
            redis.rpush(task["properties"]["delivery_info"]["routing_key"], json.dumps(task))
    cluster.start("-m", "celery", "-A", "prebrief.workers.celery", "worker", "--pool", "threads", "-c", "8")

    def is_done():
        assert "Traceback" not in cluster.logs(), cluster.logs()
        is_job_done = not stored.sql(database_url, f"SELECT 1 FROM jobs WHERE pk = {job}")
        return is_job_done and all(cluster.client.turn_status(turn).reply for turn in leased_turns)

    eventually(is_done, pause=0.1)
    for turn in leased_turns:
        assert "Chains: 12" in str(cluster.client.turn(turn).request)
        assert cluster.client.turn(turn).degraded == []

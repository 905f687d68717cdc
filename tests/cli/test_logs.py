import json
import logging

import pytest

from prebrief import UnavailableError, logs

log = logging.getLogger("prebrief.test")


def test_json_records_carry_their_fields_once_however_often_logs_are_configured(capsys):
    for _ in range(2):
        logs.configure("json", "info")
    log.info("context %s", "built", extra={"fields": {"tokens": 12, "level": "forged"}})
    log.debug("too fine")

    record = json.loads(capsys.readouterr().err)
    assert record.pop("time").endswith("Z")
    assert record == {"level": "info", "logger": "prebrief.test", "message": "context built", "tokens": 12}


def test_a_value_cannot_forge_a_line(capsys):
    logs.configure("text")
    log.warning("turn %s failed", "a\nERROR forged\x1b[2J")

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("WARNING turn a ERROR forged [2J failed")


def test_libraries_are_quiet_at_any_level(capsys):
    logs.configure("text", "debug")
    logging.getLogger("httpx2").info("POST /botSECRET/sendMessage")
    logging.getLogger("celery.worker.consumer").error("Trying again")
    logging.getLogger("alembic").info("Running upgrade")

    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_only_our_own_errors_are_quoted(capsys, log_format):
    logs.configure(log_format)
    message = "my marmot is ill"
    try:
        int(message)
    except ValueError as error:
        log.warning("will keep trying: %s", error, exc_info=True)
        logging.getLogger("celery.app.trace").error("Task raised: %(exc)s", {"exc": repr(error)}, exc_info=True)
    log.warning("waiting: %s", UnavailableError("Redis is away."))

    logged = capsys.readouterr().err
    assert "marmot" not in logged
    assert "int(message)" in logged
    assert "will keep trying: ValueError" in logged
    assert "Task raised: ValueError" in logged
    assert "Redis is away." in logged

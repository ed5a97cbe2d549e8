"""Structured logs: a JSON object a line on standard error, never with a caller's data."""

import logging
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from typing import Any

import orjson


def log(event: str, **facts: Any) -> None:
    write_lines(line_of(event, facts))


def line_of(event: str, facts: dict[str, Any]) -> bytes:
    # `round` would go by way of decimal digits, and take as long as all the rest.
    moment = time.time_ns() // 1_000_000 / 1000
    return orjson.dumps({"time": moment, "event": event, **facts}) + b"\n"


def write_lines(lines: bytes) -> None:
    with suppress(OSError):  # a full disk must not fail the request
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()


def log_failure(error: BaseException, **facts: Any) -> None:
    """An exception's message may quote rows, so only its type and its frames are logged."""
    frames = [
        f"{frame.filename}:{frame.lineno} {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    log("failure", error=type(error).__name__, frames=frames, **facts)


class Forward(logging.Handler):
    """Brings the libraries' warnings into the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_failure(record.exc_info[1], logger=record.name)
        else:
            log("warning", logger=record.name, message=record.getMessage())


def _log_thread_death(death: threading.ExceptHookArgs) -> None:
    if death.exc_value:
        log_failure(death.exc_value, thread=death.thread.name if death.thread else None)


def _log_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: Any = None,
    line: str | None = None,
) -> None:
    log("warning", category=category.__name__, place=f"{filename}:{lineno}")


def _take_over_logging() -> Forward:
    """Python would print the messages of warnings and dying threads, which may quote rows."""
    warnings.showwarning = _log_warning
    threading.excepthook = _log_thread_death
    return Forward()


# For `logging.config.dictConfig`, which uvicorn calls in each worker.
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"forward": {"()": _take_over_logging}},
    "root": {"level": "WARNING", "handlers": ["forward"]},
}

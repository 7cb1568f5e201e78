"""The aggregator's one job, and what becomes of each way in which it can go wrong."""

import logging
import sqlite3

from django.db import Error as DatabaseError
from django.db import connection
from redis import RedisError

from computations.errors import Problem, as_problem
from consortia.exchange import lifecycle
from consortia.models import Run
from workers.aggregator import claims
from workers.aggregator.course import Course, Superseded

logger = logging.getLogger(__name__)
OUTAGES = (DatabaseError, RedisError, OSError, sqlite3.Error)
courses: dict[str, Course] = {}
outages: dict[str, str] = {}
"""Why a run last failed to advance."""
moved: set[str] = set()
"""Runs whose watchers have yet to be told."""


def advance(run: str) -> None:
    try:
        with claims.claim(run) as granted:
            if granted:
                _advance(run)
    except OUTAGES as error:
        # The sweep tries again until the run's deadline, and then gives this as the reason.
        logger.warning("The run cannot advance for now: %s: %s", type(error).__name__, error, extra={"run": run})
        outages[run] = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        connection.close()


def _advance(run: str) -> None:
    course = courses.pop(run, None)
    row = course.run if course else Run.objects.filter(pk=run, state=Run.State.RUNNING).first()
    if row is None:
        return
    try:
        course = course or Course(row)
        if course.advance():
            moved.add(run)
            outages.pop(run, None)
        if row.state in Run.ACTIVE:
            courses[run] = course
    except Superseded:
        pass
    except Problem as problem:
        lifecycle.end(row, Run.State.FAILED, problem)
    except OUTAGES:
        raise
    except Exception as error:
        logger.exception("The coordinator failed", extra={"run": run})
        sentence = f"the aggregator met an unexpected {type(error).__name__}; its log has the details"
        lifecycle.end(row, Run.State.FAILED, as_problem(error) or Problem(sentence, code="internal"))

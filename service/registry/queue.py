"""The durable queue of jobs. A runner holds a lease, and only the newest attempt may finish."""

import time
from typing import Any

import sqlalchemy as sql

from service.errors import Busy, NotFound, Superseded
from service.registry.catalog import jobs
from service.registry.replies import Reply, keep
from service.registry.store import Registry, redeem
from service.settings import Settings

LEASE_SECONDS = 5
_UNFINISHED = jobs.c.state.in_(["queued", "running"])
Job = sql.Row[Any]


def body_name(job_id: str) -> str:
    return f"requests/{job_id}"


class Queue:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self.registry, self.catalog = registry, registry.catalog
        self.most, self.keep_seconds = settings.max_jobs, settings.keep_hours * 3600

    def submit(
        self, job: dict[str, Any], body: bytes | memoryview, receipt: sql.Executable | None
    ) -> None:
        if self.unfinished() >= self.most:
            raise Busy(f"{self.most} jobs are already waiting (PARTITA_MAX_JOBS). Try again later.")
        self.registry.blobs.write(body_name(job["id"]), body)
        try:
            with self.catalog.transaction() as connection:
                if receipt is not None:
                    redeem(connection, receipt)
                connection.execute(jobs.insert(), job | {"attempt": 0, "leased_until": 0})
        except Superseded:
            self.registry.blobs.delete(body_name(job["id"]))
            raise

    def unfinished(self) -> int:
        return int(self.catalog.rows(sql.select(sql.func.count()).where(_UNFINISHED))[0][0])

    def get(self, job_id: str) -> Job:
        job = job_id.isidentifier() and self.catalog.first(
            sql.select(jobs).where(jobs.c.id == job_id)
        )
        if not job or (job.expires_at and job.expires_at < time.time()):
            hours = self.keep_seconds / 3600
            raise NotFound(f"There is no such job. A finished job is kept for {hours:g} hours.")
        return job

    def cancel(self, job_id: str) -> Job:
        """A finished job stays as it is."""
        if self.catalog.first(
            self._ending(sql.and_(jobs.c.id == self.get(job_id).id, _UNFINISHED), state="cancelled")
        ):
            self.registry.blobs.delete(body_name(job_id))
        return self.get(job_id)

    def claim(self) -> Job | None:
        """The oldest job that nobody holds, which may be one whose runner died."""
        free = sql.and_(_UNFINISHED, jobs.c.leased_until < time.time())
        oldest = self.catalog.first(
            sql.select(jobs.c.id).where(free).order_by(jobs.c.created_at).limit(1)
        )
        lease = {
            "state": "running",
            "attempt": jobs.c.attempt + 1,
            "leased_until": time.time() + LEASE_SECONDS,
        }
        return oldest and self.catalog.first(
            jobs.update().where(free, jobs.c.id == oldest.id).values(lease).returning(jobs)
        )

    def renew(self, job: Job, progress: float) -> bool:
        """False once the job is cancelled, finished or taken over."""
        return self._amend(job, progress=progress, leased_until=time.time() + LEASE_SECONDS)

    def release(self, job: Job, delay: float = 0) -> None:
        """Put it back, without counting the attempt."""
        self._amend(job, state="queued", attempt=job.attempt - 1, leased_until=time.time() + delay)

    def success(self, job: Job, reply: Reply) -> sql.Executable:
        return self._ending(
            self._held(job), state="succeeded", progress=1, reply=keep(self.registry, reply)
        )

    def failure(self, job: Job, problem: dict[str, Any]) -> sql.Executable:
        return self._ending(self._held(job), state="failed", error=problem)

    def _held(self, job: Job) -> Any:
        return sql.and_(
            jobs.c.id == job.id, jobs.c.attempt == job.attempt, jobs.c.state == "running"
        )

    def _amend(self, job: Job, **values: Any) -> bool:
        amendment = jobs.update().where(self._held(job)).values(values)
        return bool(self.catalog.first(amendment.returning(jobs.c.id)))

    def _ending(self, condition: Any, **values: Any) -> sql.Executable:
        values["expires_at"] = time.time() + self.keep_seconds
        return jobs.update().where(condition).values(values).returning(jobs.c.id)

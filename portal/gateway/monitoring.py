"""Liveness, readiness and Prometheus metrics. The metrics describe the deployment, not one process."""

import hmac
from collections.abc import Iterator

from django.conf import settings
from django.db.models import Count, Sum
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consortia.exchange import health, mailbox
from consortia.models import Run, Site
from portal.gateway.access import in_database
from portal.gateway.http import Exchange, Rejected


async def alive(exchange: Exchange) -> None:
    await exchange.json({"alive": True})


async def ready(exchange: Exchange) -> None:
    """Without an aggregator runs wait, but the portal still serves, so that alone is no failure."""
    working = {part: fault is None for part, fault in (await in_database(health.faults)).items()}
    await exchange.json(working, 200 if all(ok for part, ok in working.items() if part != "aggregator") else 503)


class Deployment(Collector):
    def collect(self) -> Iterator[Metric]:
        runs = GaugeMetricFamily("commissure_runs", "Runs by state", labels=["state"])
        counts = dict(Run.objects.order_by().values_list("state").annotate(Count("id")))
        for state in Run.State.values:
            runs.add_metric([state], counts.get(state, 0))
        yield runs
        rounds = Run.objects.aggregate(total=Sum("round"))["total"] or 0
        yield CounterMetricFamily("commissure_rounds", "Rounds that were asked of sites", rounds)
        sites = list(Site.objects.exclude(token_digest="").values_list("name", flat=True))
        yield GaugeMetricFamily("commissure_sites_enrolled", "Sites with a token", len(sites))
        yield GaugeMetricFamily("commissure_sites_online", "Sites whose worker is polling", len(mailbox.online(sites)))
        yield GaugeMetricFamily("commissure_aggregators", "Aggregators that are sweeping", health.aggregators())


async def metrics(exchange: Exchange) -> None:
    if not settings.METRICS_TOKEN or not hmac.compare_digest(exchange.bearer.encode(), settings.METRICS_TOKEN.encode()):
        raise Rejected(401, "send the value of COMMISSURE_METRICS_TOKEN as a bearer token")
    await exchange.respond(200, await in_database(generate_latest, Deployment()), CONTENT_TYPE_LATEST)


ROUTES = {"/healthz": ("GET", alive), "/readyz": ("GET", ready), "/metrics": ("GET", metrics)}

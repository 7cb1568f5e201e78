from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests import crowd
from tests.routes import readable


def test_no_page_or_list_makes_more_queries_in_a_full_portal(world):
    addresses = list(readable(world))

    def queries():
        counts = {}
        for name, path, browser in addresses:
            with CaptureQueriesContext(connection) as captured:
                assert browser.get(path).status_code == 200
            counts[name] = len(captured)
        return counts

    few = queries()
    crowd.fill(world, sites=30, consortia=60, runs=300)
    assert len(few) > 80 and max(few.values()) <= 20
    assert queries() == few

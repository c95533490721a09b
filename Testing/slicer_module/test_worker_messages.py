from pathlib import Path

import pytest

from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.utils.errors import CheckFailure
from GliomaSegLib.worker import messages


@pytest.mark.parametrize("models", [None, Path("my models")])
def test_request_round_trip(tmp_path, models):
    request = messages.SegmentationRequest(tmp_path, Options(method=MethodName.FAST, models=models), ("other_date:t2",))
    assert messages.deserialize_request(messages.serialize_request(request)) == request


def test_other_requests_round_trip(tmp_path):
    for request in (
        messages.CohortRequest(tmp_path / "caf\udce9", tmp_path, "P\n1", Options()),
        messages.SpeculativeRequest(tmp_path, Options()),
        messages.TableRequest(tmp_path, tmp_path, {"P1": "No scans."}),
    ):
        assert messages.deserialize_request(messages.serialize_request(request)) == request


@pytest.mark.parametrize(
    "event",
    [
        messages.ProgressEvent("Reading"),
        messages.DoneEvent(),
        messages.ErrorEvent("a\nb", (CheckFailure("swapped", "a", ("t2", "flair")), CheckFailure("date", "b", None))),
    ],
)
def test_event_round_trip_in_one_line(event):
    (line,) = messages.serialize_event(event).splitlines()
    assert messages.deserialize_event(line) == event

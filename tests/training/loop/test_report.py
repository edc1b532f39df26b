import re

import pytest

from training.loop.report import append_metrics, write_report


def test_the_report_escapes_html_and_the_history_is_bounded(tmp_path):
    history = {}
    settings = {"game": "<i>", "opponent": "random", "credit": "<script>"}
    for positions in range(1, 5001):
        append_metrics(history, positions, {"loss/value": positions})
    assert len(history["loss/value"]) < 400
    assert history["loss/value"][0][0] < 50
    assert all(x == pytest.approx(y) for x, y in history["loss/value"])
    run = {"settings": settings, "positions": 1, "steps": 1, "minutes": 1, "source": "records"}
    write_report(tmp_path, history, run)
    assert not re.search("<i>|<script", (tmp_path / "report.html").read_text())

from clients.protocols.time_control import Clock


def test_the_increment_is_not_spent_in_advance():
    assert Clock(30, 2000).compute_budget_ms() < Clock(30, 2000).compute_timeout_ms() < 30
    assert Clock(-5, 2000).compute_budget_ms() == 0
    assert Clock(60_000, 0).compute_budget_ms() < Clock(60_000, 1000).compute_budget_ms() < 5000
    assert Clock(60_000, 0, 1).compute_budget_ms() > 30_000


def test_most_of_the_byoyomi_is_used_but_never_all():
    clock = Clock(0, byoyomi_ms=1000, overhead_ms=30)
    assert 700 < clock.compute_budget_ms() < clock.compute_timeout_ms() < 970

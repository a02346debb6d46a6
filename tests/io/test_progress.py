from nertagger.io import progress


def test_a_pause_for_compiling_does_not_count_in_the_time_that_is_left(monkeypatch):
    clock = progress.Clock("Training", 105)
    for now in (50, 80, 81, 82, 83):
        monkeypatch.setattr(progress.time, "monotonic", lambda now=now: now)
        clock.advance()
    assert clock.left() == 100

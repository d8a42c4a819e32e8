"""A short run of what `make chaos` does at length."""

from tests.support.chaos import chaos_model, run_chaos


def test_streams_survive_ranks_that_are_killed_and_frozen(tmp_path):
    outcome = run_chaos(chaos_model(tmp_path), streams=48, faults=8, seed=1)

    assert (outcome.lost, outcome.differing, outcome.leaks) == ([], [], [])
    assert outcome.faults.total() == 8
    assert outcome.replays >= 8

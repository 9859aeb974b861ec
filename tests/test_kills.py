import random

import pytest
from kills import RUNS, survivors


@pytest.mark.parametrize("settings", RUNS)
def test_a_run_killed_at_a_random_moment_ends_the_same(tmp_path, settings):
    assert survivors(settings, 1, tmp_path, random.Random(settings)) == 1

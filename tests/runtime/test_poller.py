import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tritongen.runtime.bls.poller import Poller, pause_after


def test_each_waiter_returns_once_its_own_condition_holds():
    poller, events = Poller(0.01), [threading.Event() for _ in range(20)]
    with ThreadPoolExecutor(len(events)) as pool:
        waits = [pool.submit(poller.wait_for, event.is_set) for event in events]
        for event, wait in zip(reversed(events), reversed(waits), strict=True):
            assert not wait.done()
            event.set()
            wait.result(timeout=60)


@pytest.mark.parametrize(
    ("busy", "longest_s", "settles_at"), [(0.2, 0.05, 0.001), (0.4, 0.05, 0.05), (0.9, 0, 0.001)]
)
@pytest.mark.parametrize("pause", [0.001, 0.05])
def test_pauses_grow_only_in_a_busy_process_and_only_to_their_limit(
    busy, longest_s, settles_at, pause
):
    for _ in range(30):
        pause = pause_after(busy * pause, longest_s)
    assert pause == settles_at

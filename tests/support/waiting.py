"""Waiting for another process, with a deadline."""

import time


def until(condition, patience=60, pause=0.02):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)

"""Running a job on a producer, for the tests of the adapter to `LLM()`."""

import queue
from copy import deepcopy

from tritongen.runtime.engine.producer import Job


class Submitted:
    def __init__(self, producer, **options):
        self.job = Job(**{"prompt": [1, 10, 11, 12], "max_tokens": 9, "end_id": 2, **options})
        self.arrivals = queue.SimpleQueue()
        self.cancel = producer.start(self.job, lambda event: self.arrivals.put(deepcopy(event)))

    def events(self):
        events = []
        while sum(event.done for event in events) < self.job.responders:
            event = self.arrivals.get(timeout=30)
            if isinstance(event, Exception):
                raise event
            events.append(event)
        return events

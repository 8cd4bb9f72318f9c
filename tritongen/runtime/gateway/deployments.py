"""The names that clients ask for, and the choice among the replicas behind each."""

import random
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from ..description import Description
from . import metrics
from .errors import ApiError
from .record import current_request
from .replicas import Replica
from .tensors import Inputs, Outputs

# Few, in case it is the request that kills the servers.
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class ListedModel:
    name: str
    replicas: Sequence[Replica]
    adapter: str = ""

    @property
    def description(self) -> Description:
        return self.replicas[0].description

    async def responses(self, inputs: Inputs) -> AsyncGenerator[Outputs, None]:
        """From the least busy replica, or from the next if that fails before it has answered."""
        inputs = {**inputs, "adapter": self.adapter} if self.adapter else inputs
        untried = random.sample(self.replicas, len(self.replicas))
        answered = False
        with metrics.RUNNING.labels(self.name).track_inprogress():
            for attempt in range(1, _MOST_ATTEMPTS + 1):
                untried.sort(key=lambda replica: (replica.is_suspect, len(replica.calls)))
                responses = untried.pop(0).responses(inputs, current_request.get().id)
                try:
                    async with aclosing(responses):
                        async for outputs in responses:
                            answered = True
                            yield outputs
                    return
                except ApiError as error:
                    if error.status != 503 or answered or not untried or attempt == _MOST_ATTEMPTS:
                        raise

    async def infer(self, inputs: Inputs) -> Outputs:
        """The response to a request that has only one."""
        [outputs] = [outputs async for outputs in self.responses(inputs)]
        return outputs


def by_name(replicas_by_url: Mapping[str, Sequence[Replica]]) -> dict[str, ListedModel]:
    """Namesakes are replicas if they are one model, or behind one URL. Others are told apart."""
    namesakes = defaultdict(list)
    for url, replicas in replicas_by_url.items():
        for replica in replicas:
            described = replica.description
            for name in dict.fromkeys([described.served_model_name, *described.served_names]):
                namesakes[name].append((url, replica, ""))
            for name in described.adapters:
                namesakes[name].append((url, replica, name))
    models = {}
    for name, group in namesakes.items():
        sources = {(r.description.hf_model, r.description.models["bls"], a) for _, r, a in group}
        places = defaultdict(list)
        for url, replica, adapter in group:
            places[url, replica.description.models["bls"], adapter].append(replica)
        if len(sources) == 1 or len(places) == 1:
            models[name] = ListedModel(name, [replica for _, replica, _ in group], group[0][2])
            continue
        for (url, bls, adapter), replicas in places.items():
            full_name = f"{name}@{url}/{bls}"
            models[full_name] = ListedModel(full_name, replicas, adapter)
    return models

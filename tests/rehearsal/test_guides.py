"""Guided decoding over a network of random logits, which writes nothing valid unguided."""

import json
import queue
import re
from contextlib import closing

import numpy as np
import pytest

from tests.support.tokenizers import EOS, EOT, byte_level, write_model
from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.guides import Guides
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.runtime.engine.producer import Guide, Job
from tritongen.runtime.inputs import EngineError, RequestError

TOKENIZER = byte_level()
SCHEMA = {
    "type": "object",
    "properties": {"animal": {"enum": ["cat", "猫"]}, "asleep": {"type": "boolean"}},
    "required": ["animal", "asleep"],
    "additionalProperties": False,
}


class Noise:
    """It favours the tokens that close things, so that outputs are short."""

    def context(self, job):
        self.random = np.random.default_rng(job.seed or 0)
        return self

    def prefill(self):
        # An engine's vocabulary is padded beyond the tokenizer's.
        logits = self.random.normal(size=(1, TOKENIZER.get_vocab_size() + 40))
        logits[0, [TOKENIZER.token_to_id(token) for token in '"}]']] += 3
        return logits

    def step(self, tokens, parents):
        return self.prefill()


class Server:
    def __init__(self, scheduler, on_pytorch):
        self.scheduler, self.on_pytorch = scheduler, on_pytorch

    def start(self, guide, **options):
        """Gives a function that waits for the text."""
        end = queue.SimpleQueue()
        defaults = {"max_tokens": 300, "end_id": EOS, "stop_words": [(EOT,)], "guide": guide}
        job = Job([1], **defaults | options)
        self.scheduler.start(job, lambda event: getattr(event, "done", True) and end.put(event))

        def text():
            if isinstance(event := end.get(timeout=120), Exception):
                raise event
            return TOKENIZER.decode(event.beams[0].tokens)

        return text


@pytest.fixture(scope="module", params=["pytorch", "engine"])
def server(request, tmp_path_factory):
    folder, on_pytorch = tmp_path_factory.mktemp("guides"), request.param == "pytorch"
    ids = TOKENIZER.get_vocab()
    info = {
        "encoded_vocab": sorted(ids, key=ids.get),
        "tokenizer_str": TOKENIZER.to_str(),
        "stop_token_ids": [EOS, EOT],
    }
    (folder / "info.json").write_text(json.dumps(info))
    guides = Guides(None if on_pytorch else folder / "info.json", write_model(folder / "model"))
    limits = ExecutorLimits(2, on_pytorch=on_pytorch)
    with closing(Scheduler(Noise(), limits, guides=guides)) as scheduler:
        yield Server(scheduler, on_pytorch)


@pytest.fixture
def generate(server):
    return lambda guide, **options: server.start(guide, **options)()


@pytest.mark.parametrize("options", [{"seed": 1}, {"seed": 2, "top_p": 1.0}])
def test_each_kind_of_guide_holds(generate, options):
    assert isinstance(json.loads(generate(Guide("json"), **options)), dict | list)
    value = json.loads(generate(Guide("json_schema", json.dumps(SCHEMA)), **options))
    assert value.keys() == {"animal", "asleep"}
    assert value["animal"] in ("cat", "猫")
    assert re.fullmatch("[0-9]{3}-x", generate(Guide("regex", "[0-9]{3}-x"), **options))
    grammar = 'root ::= word " " word\nword ::= "yes" | "no"'
    assert re.fullmatch("(yes|no) (yes|no)", generate(Guide("ebnf_grammar", grammar), **options))


def test_without_a_guide_the_same_network_writes_no_json(generate):
    with pytest.raises(json.JSONDecodeError):
        json.loads(generate(None, seed=1))


@pytest.mark.parametrize(
    "guide",
    [
        Guide("json_schema", "{"),
        Guide("json_schema", '{"type": "cat"}'),
        Guide("regex", "("),
        Guide("ebnf_grammar", "root ::= missing"),
    ],
    ids=str,
)
def test_a_guide_that_does_not_compile_ends_every_active_request(server, generate, guide):
    bystander = server.start(None, end_id=None, stop_words=[], max_tokens=10**6)
    for text in (server.start(guide), bystander):
        with pytest.raises(EngineError, match="ends every active request"):
            text()
    assert generate(Guide("regex", "a")) == "a"


def test_what_xgrammar_lets_through_gets_through(generate):
    guide = Guide("json_schema", '{"type": "integer", "multipleOf": 1000, "minimum": 1}')
    assert any(int(generate(guide, seed=seed, max_tokens=2)) % 1000 for seed in range(3))


def test_a_request_that_goes_on_after_its_guide_has_ended(server, generate):
    options = {"end_id": None, "stop_words": [], "max_tokens": 9}
    if server.on_pytorch:
        assert re.fullmatch("a.+", generate(Guide("regex", "a"), **options), re.DOTALL)
    else:
        with pytest.raises(EngineError, match="has terminated"):
            generate(Guide("regex", "a"), **options)


def test_a_guide_that_leaves_no_token_is_an_error(generate):
    with pytest.raises(RequestError, match="leave no token"):
        generate(Guide("regex", "z"), bad_words=[(TOKENIZER.token_to_id("z"),)])

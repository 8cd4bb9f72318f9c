"""Guided decoding over a network of random logits, which writes nothing valid unguided."""

import json
import queue
import re
from contextlib import closing

import numpy as np
import pytest

from tests.support.tokenizers import EOS, EOT, byte_level
from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.rehearsal.guides import Guides
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.runtime.engine.producer import Guide, Job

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


@pytest.fixture(scope="module", params=["tokenizer.json", "the backend's file"])
def generate(request, tmp_path_factory):
    file, text = tmp_path_factory.mktemp("guides") / "file.json", TOKENIZER.to_str()
    info = json.dumps({"tokenizer_str": text, "stop_token_ids": [EOS, EOT]})
    file.write_text(text if request.param == "tokenizer.json" else info)
    with closing(Scheduler(Noise(), ExecutorLimits(1), guides=Guides(file))) as scheduler:

        def generate(guide, **options):
            end = queue.SimpleQueue()
            job = Job([1], 300, **{"end_id": EOS, "guide": guide, **options})
            scheduler.start(job, lambda event: getattr(event, "done", True) and end.put(event))
            if isinstance(event := end.get(timeout=30), Exception):
                raise event
            return TOKENIZER.decode(event.beams[0].tokens)

        yield generate


@pytest.mark.parametrize("options", [{"seed": 1}, {"seed": 2, "top_p": 1.0}, {"end_id": None}])
def test_each_kind_of_guide_holds(generate, options):
    assert isinstance(json.loads(generate(Guide("json"), **options)), dict)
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
def test_a_guide_that_does_not_compile_is_refused(generate, guide):
    with pytest.raises(ValueError, match="guide does not compile"):
        generate(guide)


def test_a_guide_that_leaves_no_token_is_an_error(generate):
    with pytest.raises(ValueError, match="leave no token"):
        generate(Guide("regex", "z"), bad_words=[(TOKENIZER.token_to_id("z"),)])

"""Adapters and speculation, on the PyTorch runtime's own engine model over a scripted network."""

import pytest

from tests.check.cases.options import SIZES, write_adapter
from tests.gateway.support import SCRIPTED_BACKEND, gateway_process, refusal
from tests.support.tokenizers import write_model
from tests.support.triton import rendered, serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

SPECULATION = {
    "ngram": {"decoding_type": "NGram", "max_draft_len": "3", "max_matching_ngram_size": "2"},
    "mtp": {"decoding_type": "MTP", "num_nextn_predict_layers": "1"},
}
ONE = {"prompt": "^one^"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    root = tmp_path_factory.mktemp("pytorch")
    model = write_model(root / "tiny", config=SIZES | {"num_nextn_predict_layers": 1})
    for name, fields in SPECULATION.items():
        settings = {f"speculative_config.{key}": value for key, value in fields.items()}
        adapters = {"sql": str(write_adapter(root / "sql"))} if name == "ngram" else {}
        options = {"name": name, "settings": settings, "adapters": adapters}
        rendered(root / "repository", model, runtime="pytorch", **options)
    with (
        serving(root / "repository", SCRIPTED_BACKEND) as server,
        gateway_process(root, "--url", server.grpc) as gateway,
    ):
        yield gateway


def test_an_adapter_is_listed_and_chosen_by_its_name(client):
    parents = {model.id: model.parent for model in client.models.list()}
    assert parents == {"mtp": None, "ngram": None, "sql": "ngram"}
    replies = [client.completions.create(model=name, **ONE) for name in ("sql", "ngram")]
    assert [(r.model, r.choices[0].text) for r in replies] == [("sql", "sql"), ("ngram", "one")]


@pytest.mark.parametrize("model", SPECULATION)
@pytest.mark.parametrize("fields", [{}, {"n": 2}, {"temperature": 0, "seed": 1}])
def test_speculation_takes_what_asks_nothing_of_its_sampler(client, model, fields):
    choices = client.completions.create(model=model, **ONE, **fields).choices
    assert [choice.text for choice in choices] == ["one"] * fields.get("n", 1)


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [("mtp", "temperature", 0.7), ("ngram", "seed", 1), ("ngram", "presence_penalty", 1)],
)
def test_what_speculation_cannot_honour_is_refused_by_name(client, model, field, value):
    message = refusal(client.completions.create, model=model, **ONE, **{field: value})["message"]
    assert field in message and "specul" in message

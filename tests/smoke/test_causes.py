"""A difference from the model, or from a baseline, gets its true cause."""

import re

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import told
from tests.smoke.faults import OPENAI
from tests.support.triton import LLAMA
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

ONLY = {"only": ["baseline"]}
MODEL = "tensorrt_llm_bls"


@pytest.mark.parametrize("model", ["ensemble", MODEL, "ensemble_wrapped", OPENAI])
def test_a_healthy_deployment_has_the_token_counts_of_its_model(fault_server, model):
    records = fault_server.smoke(model, only=["template"], hf_model=LLAMA)
    own = [record for probe, record in records.items() if probe.startswith("template")]
    assert {record["status"] for record in own} == {"pass"}, list(map(told, own))
    assert sum(int(record["message"].split()[0]) for record in own) == 9


@pytest.fixture(scope="module")
def baseline(shared_fault_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("causes") / "baseline.json"
    shared_fault_server.plant()
    shared_fault_server.smoke(MODEL, save_baseline=path, only=["characters"])
    return path


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("an extra BOS", "an extra BOS"),
        ("another chat template", "chat template differs"),
        ("another pre-tokenizer", "tokenizer differs"),
        ("a default penalty", "penalty on by default"),
        ("wrong after 500 tokens", "grows with the length.*RoPE"),
        ("a common word ends replies", "end early.*taken for the end token"),
        ("one position in 3 differs", "token counts.*penalties, position. Suspect the weights"),
    ],
)
def test_a_baseline_tells_the_causes_apart(fault_server, baseline, fault, says):
    record = fault_server.with_fault(fault, model=MODEL, baseline=baseline, **ONLY)["baseline"]
    assert record["status"] == "fail"
    assert re.search(says, told(record))


def test_nonsense_on_the_chat_route_alone_is_put_down_to_the_template(fault_server):
    def garble(body):
        for message in body.get("messages", ()):
            message["content"] = "Count: 1, 2,"

    with proxies.gateway(fault_server.openai, request=garble) as url:
        records = run(SmokeOptions(f"{url}/v1", models=[OPENAI], only=["known-answers"])).records
    (record,) = (record for record in records if record["status"] == "fail")
    assert record["cause"].startswith("Completions on the same model are right. Check the chat")

"""Which way the ensemble goes, and the settings that keep an imported repository's behaviour."""

import pytest

from tests.render.test_guided import config, render
from tests.support.tokenizers import BOS
from tritongen.errors import InputError
from tritongen.runtime import settings
from tritongen.runtime.text.settings import TextSettings
from tritongen.runtime.vocabulary import Vocabulary

THREE_STEPS, THE_BLS = ["preprocessing", "tensorrt_llm", "postprocessing"], ["tensorrt_llm_bls"]


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, THREE_STEPS),
        ({"version": "0.18.2", "streaming": False}, THREE_STEPS),
        ({"streaming": False, "settings": {"postprocessing_instance_count": "2"}}, THREE_STEPS),
        ({"version": "0.18.2"}, THE_BLS),
        ({"build": {"max_beam_width": 2}}, THE_BLS),
        ({"settings": {"postprocessing_instance_count": "2"}}, THE_BLS),
        ({"settings": {"ensemble_through_bls": "true"}}, THE_BLS),
    ],
    ids=str,
)
def test_the_ensemble_keeps_its_three_steps_wherever_they_answer_rightly(tmp_path, options, steps):
    ensemble = config(render(tmp_path, **options), "ensemble")
    assert [step.model_name for step in ensemble.ensemble_scheduling.step] == steps


def test_three_steps_cannot_be_forced_where_they_would_be_wrong(tmp_path):
    with pytest.raises(InputError, match="cannot tell this release's streams apart"):
        render(tmp_path, "0.18.2", settings={"ensemble_through_bls": "false"})


@pytest.mark.parametrize(("value", "prefix", "text"), [("true", [BOS], ""), ("false", [], "<s>")])
def test_special_tokens_are_added_and_skipped_as_set(tmp_path, value, prefix, text):
    chosen = dict.fromkeys(("add_special_tokens", "skip_special_tokens"), value)
    folder = render(tmp_path, settings=chosen) / "postprocessing" / "1"
    loaded = settings.load(TextSettings, folder)
    assert loaded.prefix_ids == prefix
    assert Vocabulary.load(folder, (), loaded.skips_special_tokens).decode([BOS]) == text


def test_the_tokenizer_info_can_be_named_by_the_path_at_which_another_launcher_sees_it(tmp_path):
    path = "tensorrt_llm/1/xgrammar_tokenizer_info.json"
    repository = render(tmp_path, settings={"xgrammar_tokenizer_info_path": f"/models/{path}"})
    assert (repository / path).is_file()

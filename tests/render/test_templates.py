"""`--templates`: the user's files over ours."""

from pathlib import Path

import pytest

from tritongen.trtllm.parameters import KV_FRACTION

CASES = Path(__file__).with_name("templates")


def override(shop, name, block, text):
    path = shop.root / "templates" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    extends = f'{{% extends "tritongen/{name}" %}}'
    path.write_text(f"{extends}{{% block {block} %}}{text}{{% endblock %}}" if block else text)
    return "--templates", shop.root / "templates"


def fractions(shop):
    return [shop.parameters(model)[KV_FRACTION] for model in ("tensorrt_llm", "tensorrt_llm_b")]


def test_a_users_template_can_extend_ours_and_is_checked_before_anything_is_written(shop):
    def render(text, *flags, status=0):
        templates = override(shop, "models/engine.pbtxt.j2", "extra", text)
        return shop.render(*templates, *flags, status=status)

    assert "Triton cannot parse" in render("no_such_field: 1", status=2)
    assert "'missing' is undefined" in render("{{ missing }}", status=2)
    assert "[scheduling-invalid]" in render("response_cache { enable: true }", status=1)
    assert not shop.output.exists()
    render("response_cache { enable: true }", "--no-streaming")
    assert shop.config("tensorrt_llm").response_cache.enable


@pytest.mark.parametrize("block", ["inputs", "outputs", "steps"])
def test_each_part_of_a_config_is_a_block(shop, block):
    shop.render(*override(shop, "models/ensemble.pbtxt.j2", block, "# mine\n{{ super() }}"))
    assert "# mine\n" in (shop.output / "ensemble/config.pbtxt").read_text()


def test_what_triton_would_refuse_is_not_written_unless_its_rule_is_allowed(shop):
    templates = ("--templates", CASES / "unused-ensemble-input")
    printed = shop.render(*templates, status=1)
    assert f"{shop.output}/ensemble/config.pbtxt" in printed
    assert not shop.output.exists()
    shop.render(*templates, "--allow", printed.partition("--allow ")[2].strip(".\n"))


def test_a_templates_own_kv_fraction_stays_and_its_neighbours_get_the_rest(shop):
    templates = ("--templates", CASES / "own-kv-fraction")
    assert "0.3 of free GPU memory" in shop.render(*templates)
    assert "0.6 of free GPU memory" in shop.render("--name", "b")
    assert fractions(shop) == ["0.3", "0.6"]
    assert "keep one" in shop.render(*templates, "--set", f"{KV_FRACTION}=0.2", status=2)


def test_shares_reach_configs_of_any_layout(shop):
    templates = ("--templates", CASES / "multi-line-parameters")
    shop.render(*templates)
    assert "0.45 of free GPU memory" in shop.render(*templates, "--name", "b")
    assert fractions(shop) == ["0.45", "0.45"]
    assert "no drift" in shop.render(*templates, "--check")


def test_a_users_requirements_outlast_the_render_of_a_neighbour(shop):
    text = '{% include "tritongen/requirements.txt.j2" %}my-package\n'
    shop.render(*override(shop, "requirements.txt.j2", None, text))
    shop.render("--name", "b")
    lines = (shop.output / "requirements.txt").read_text().splitlines()
    assert (lines.count("my-package"), lines.count("numpy")) == (1, 1)


def test_a_file_that_would_not_be_used_is_an_error_and_one_that_is_included_is_not(shop):
    templates = override(shop, "models/engin.pbtxt.j2", None, "# mine")
    override(shop, "models/bls.pbtxt.j2", "extra", "")
    override(shop, ".DS_Store", None, "")
    assert "did you mean models/engine.pbtxt.j2?" in shop.render(*templates, status=2)
    override(shop, "models/bls.pbtxt.j2", "extra", '{% include "models/engin.pbtxt.j2" %}')
    shop.render(*templates)

"""`--hooks`, and templates that would guard only some routes."""

import pytest

from tests.render.test_templates import override

BOTH = "raise SystemExit\ndef preprocess(text): ...\nfrom filters import clean as postprocess\n"


def hooks(shop, source):
    path = shop.root / "my_hooks.py"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return "--hooks", path


@pytest.mark.parametrize("saved", [BOTH.encode(), BOTH.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_file_ships_with_every_model_that_sees_text_and_is_not_run(shop, saved):
    assert "preprocess and postprocess" in shop.render(*hooks(shop, saved))
    shipped = {path.parts[-3]: path.read_text() for path in shop.output.glob("*/1/hooks.py")}
    assert shipped == dict.fromkeys(("preprocessing", "postprocessing", "tensorrt_llm_bls"), BOTH)
    assert shop.parameters("tensorrt_llm_bls")["holds_streams"] == "true"


def test_a_render_without_the_flag_says_that_the_hooks_go(shop):
    shop.render(*hooks(shop, "def preprocess(text, limit=3): ..."))
    assert "holds_streams" not in shop.parameters("tensorrt_llm_bls")
    assert "--hooks is no longer given (it was my_hooks.py)" in shop.render()
    assert not list(shop.output.glob("*/1/hooks.py"))


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("def preprocess(text:\n", "my_hooks.py:1"),
        ("def clean(text): ...", "defines neither"),
        ("class A:\n  def preprocess(self): ...", "defines neither"),
        ("def preprocess(t): ...\ndef post_process(t): ...", "did you mean postprocess?"),
        ("async def preprocess(text): ...", "plain function of one argument"),
        ("def postprocess(text, request): ...", "plain function of one argument"),
        ("from .filters import preprocess", "no relative import"),
        ("def preprocess(t): ...\nfrom filters import *", "import *"),
    ],
)
def test_a_file_whose_hooks_would_not_run_is_refused(shop, source, says):
    assert says in shop.render(*hooks(shop, source), status=2)


@pytest.mark.parametrize(
    ("condition", "status"), [('"preprocessing" in module', 1), ('"bls" in module', 1), ("true", 0)]
)
def test_a_model_file_that_some_routes_would_pass_by_is_refused(shop, condition, status):
    text = (
        '{% include "tritongen/models/model.py.j2" %}{% if ' + condition + " %}import x{% endif %}"
    )
    printed = shop.render(*override(shop, "models/model.py.j2", None, text), status=status)
    assert ("--hooks" in printed) == bool(status)

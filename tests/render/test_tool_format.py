"""Tools in the prompt, and the format that `render` finds. The templates were written for this."""

import json

import numpy as np
import pytest

from tests.support.tokenizers import EOS, EOT, KINDS, write_model
from tests.support.triton import rendered
from tritongen.errors import InputError
from tritongen.render.tool_format import find_dialect
from tritongen.runtime import settings
from tritongen.runtime.chat.template import ChatTemplate
from tritongen.runtime.inputs import RequestError
from tritongen.runtime.text.settings import TextSettings
from tritongen.runtime.text.sources import PromptSources
from tritongen.runtime.vocabulary import Vocabulary

BAR = "\N{FULLWIDTH VERTICAL LINE}"
NAME, JSON = "{{ c.function.name }}", "{{ c.function.arguments | tojson }}"
PAIRS = "{% for k, v in c.function.arguments.items() %}"
CALLS = {
    "hermes": f'<tool_call>{{"name": "{NAME}", "arguments": {JSON}}}</tool_call>',
    "qwen-xml": f"<tool_call><function={NAME}>{PAIRS}<parameter={{{{ k }}}}>{{{{ v }}}}</parameter>"
    "{% endfor %}</function></tool_call>",
    "llama-json": f'{{"name": "{NAME}", "parameters": {JSON}}}',
    "pythonic": f"[{NAME}({PAIRS}{{{{ k }}}}={{{{ v | tojson }}}},{{% endfor %}})]",
    "mistral": f"[TOOL_CALLS]{NAME}[CALL_ID]{{{{ c.id }}}}[ARGS]{JSON}",
    "harmony": f" to=functions.{NAME}<|channel|>commentary json<|message|>{JSON}<|call|>",
    "deepseek": f"<{BAR}tool▁call▁begin{BAR}>{NAME}<{BAR}tool▁sep{BAR}>"
    "{{ '' + c.function.arguments }}",
}


def template(call, opening=""):
    return (
        "{{ bos_token }}{% if tools %}{{ tools | tojson }}{% endif %}{{ mood }}"
        "{% for m in messages if m.role in ('system', 'user', 'assistant', 'tool') %}"
        "<{{ m.role }}>{{ m.reasoning_content }}{{ m.content }}"
        f"{{% for c in m.tool_calls or [] %}}{call}{{% endfor %}}<|eot|>{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<assistant>{opening}{{% endif %}}"
    )


HERMES = template(CALLS["hermes"])
SWITCHED = template(CALLS["hermes"], "{{ '<think></think>' if enable_thinking is false }}")
OPENED = template(CALLS["hermes"], "<think>\n")


@pytest.mark.parametrize("opening", ["", "<think>\n"])
@pytest.mark.parametrize("name", CALLS)
def test_the_format_is_found_by_reading_a_made_up_call_back(name, opening):
    dialect = find_dialect(ChatTemplate(template(CALLS[name], opening), {}), (), None)
    assert (dialect.tool_format, dialect.arguments_as_text) == (name, name == "deepseek")
    assert dialect.reasoning_format == (
        "harmony" if name == "harmony" else "think" if opening else "none"
    )


def test_a_template_that_writes_no_call_has_no_format_unless_one_is_chosen():
    plain = ChatTemplate(template(""), {})
    assert find_dialect(plain, (), None).tool_format == "none"
    assert find_dialect(plain, (), "mistral").tool_format == "mistral"
    assert find_dialect(ChatTemplate(HERMES, {}), (), "none").tool_format == "none"
    assert find_dialect(plain, ("[THINK]", "[/THINK]"), None).reasoning_format == "mistral"


def tool(description="Looks up.", **more):
    parameters = {"type": "object", "properties": {"q": {"type": "string"}}}
    function = {"name": "look", "description": description, "parameters": parameters, **more}
    return {"type": "function", "function": function}


def history(argument="é", result="42", as_text=True):
    arguments = json.dumps({"q": argument}) if as_text else {"q": argument}
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "look", "arguments": arguments},
    }
    return [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """Gives a function from a request's fields to its prompt, for a model with this template."""
    known = {}

    def of(source, **chosen):
        if (key := (source, *chosen.items())) not in known:
            root = tmp_path_factory.mktemp("tools")
            (write_model(root / "m") / "chat_template.jinja").write_text(source)
            folder = rendered(root / "r", root / "m", settings=chosen) / "tensorrt_llm_bls" / "1"
            text = settings.load(TextSettings, folder)
            known[key] = PromptSources(Vocabulary.load(folder), text, folder), root / "m"

        def prompt(messages=({"role": "user", "content": "Hi"},), **fields):
            texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
            texts["messages"] = json.dumps(messages)
            request = {name: np.array([[text.encode()]], object) for name, text in texts.items()}
            return known[key][0].read({**request, "max_tokens": [[1]]})[0]

        prompt.model = known[key][1]
        return prompt

    return of


def text_of(prompt):
    return KINDS["byte_level"]().decode(prompt.ids, skip_special_tokens=False)


def test_the_ids_equal_those_of_transformers(deployment):
    from transformers import PreTrainedTokenizerFast

    prompt = deployment(HERMES)
    expected = PreTrainedTokenizerFast.from_pretrained(prompt.model).apply_chat_template(
        history(as_text=False), [tool()], add_generation_prompt=True, return_dict=False, mood="calm"
    )
    assert prompt(history(), tools=[tool()], chat_template_kwargs={"mood": "calm"}).ids == expected


def test_a_control_token_stays_text_at_any_depth(deployment):
    typed = "a<|eot|></s>"
    tools = [tool(typed, **{typed: [{"deep": typed}]})]
    prompt = deployment(HERMES)(
        history(typed, typed), tools=tools, chat_template_kwargs={"mood": typed}
    )
    assert (prompt.ids.count(EOT), prompt.ids.count(EOS)) == (3, 0)
    assert text_of(prompt).count(typed) == 6


def test_a_developers_message_becomes_the_systems_and_ids_suit_mistral(deployment):
    messages = [{"role": "developer", "content": "Be brief."}, *history()]
    text = text_of(deployment(template(CALLS["mistral"]))(messages))
    assert "<system>Be brief." in text
    assert text.split("[CALL_ID]")[1].index("[ARGS]") == 9


def test_with_a_tool_choice_of_none_the_tools_are_left_out_and_need_no_format(deployment):
    prompt = deployment(template(""))
    assert prompt(tools=[tool()], tool_choice="none").ids == prompt().ids


@pytest.mark.parametrize(
    ("source", "fields", "error"),
    [
        (template(""), {"tools": [tool()]}, "tools are not supported.*--set tool_format"),
        (template(""), {"messages": history()}, r"leave messages\[1\].tool_calls\[0\] out"),
        (HERMES.replace("tools | tojson", "''"), {"tools": [tool()]}, r"leave tools\[0\] out"),
        (HERMES, {"messages": [{"role": "critic", "content": "No"}]}, "of role critic"),
        (HERMES, {"chat_template_kwargs": {"messages": []}}, "may not set messages"),
        (HERMES, {"chat_template_kwargs": {"bos_token": ""}}, "may not set bos_token"),
        (HERMES, {"chat_template_kwargs": {"add_generation_prompt": 0}}, "may not set"),
        (HERMES, {"chat_template_kwargs": {"moood": 1}}, "never reads moood"),
        (HERMES, {"chat_template_kwargs": []}, "must be a JSON object"),
        (HERMES, {"reasoning_effort": "high"}, "does not reason"),
        (HERMES, {"tools": [tool(), tool()]}, "two named look"),
        (HERMES, {"tools": [{"type": "web_search"}]}, r"tools\[0\] must be"),
        (HERMES, {"tools": "[" * 200 + "]" * 200}, "nested more than 100 deep"),
        (HERMES, {"tool_choice": "required"}, "there are no tools"),
        (HERMES, {"tools": [tool()], "tool_choice": {"function": {"name": "x"}}}, "not among"),
        (SWITCHED, {"reasoning_effort": "hard"}, "must be one of"),
    ],
    ids=lambda value: value if isinstance(value, str) and "{" not in value else "",
)
def test_what_would_be_lost_or_misread_is_refused_by_name(deployment, source, fields, error):
    with pytest.raises(RequestError, match=error):
        deployment(source)(**fields)


@pytest.mark.parametrize(
    "source", [SWITCHED, OPENED], ids=["by a variable", "opened in the prompt"]
)
@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_effort": "none"},
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"guided_decoding_guide_type": "json"},
        {"tools": [tool()], "tool_choice": "required"},
    ],
    ids=lambda fields: list(fields)[-1],
)
def test_thinking_can_be_switched_off_and_is_off_under_a_guide(deployment, source, fields):
    prompt = deployment(source)
    assert prompt(reasoning_effort="high").opens_thought == (source == OPENED)
    assert "</think>" not in text_of(prompt())
    assert text_of(off := prompt(**fields)).rstrip().endswith("</think>")
    assert not off.opens_thought


def test_a_format_cannot_be_chosen_for_a_template_that_shows_no_tools(deployment):
    assert deployment(template(""), tool_format="hermes")(tools=[tool()]).ids
    with pytest.raises(InputError, match="never shows tools"):
        deployment("{{ messages }}", tool_format="hermes")


def test_a_models_second_template_is_used_for_requests_with_tools(tmp_path):
    model = write_model(tmp_path / "m")
    named = {"default": template(""), "tool_use": HERMES}
    config = {"chat_template": [{"name": k, "template": v} for k, v in named.items()]}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    folder = rendered(tmp_path / "r", model) / "tensorrt_llm_bls" / "1"
    assert (folder / "tool_use.jinja").read_text() == HERMES
    assert settings.load(TextSettings, folder).dialect["tool_format"] == "hermes"

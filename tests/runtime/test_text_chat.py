import json
import random
from dataclasses import replace

import pytest

from tests.runtime.text_requests import SETTINGS, VOCABULARY, prepare
from tests.support.tokenizers import BOS, EOS, EOT, KINDS
from tritongen.runtime.chat.encoder import ChatEncoder
from tritongen.runtime.chat.template import TEMPLATE_FILE, ChatTemplate
from tritongen.runtime.inputs import RequestError
from tritongen.runtime.vocabulary import Vocabulary

pytest.importorskip("jinja2")

TEMPLATE = """{{ bos_token }}{% for m in messages %}
  {% if m.role not in ("user", "assistant") %}
    {{ raise_exception("no such role: " + m.role) }}
  {% endif %}
{{ m.content | trim }}<|eot|>{% endfor %}"""


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def encoder_of(vocabulary, source, tokens):
    encoder = ChatEncoder(vocabulary, ChatTemplate(source, tokens))
    return lambda messages: encoder.encode(encoder.render({"messages": messages}))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / TEMPLATE_FILE).write_text(TEMPLATE)
    return tmp_path


def ids_of(folder, messages):
    text = messages if isinstance(messages, str) else json.dumps(messages)
    return prepare(None, folder=folder, messages=text)["input_ids"][0].tolist()


def test_a_chat_has_only_the_bos_that_its_template_writes(folder):
    assert ids_of(folder, [user(" Hello ")]) == [BOS, *VOCABULARY.encode("Hello"), EOT]
    (folder / TEMPLATE_FILE).write_text("{{ messages[0].content }}")
    assert ids_of(folder, [user("Hello")]) == VOCABULARY.encode("Hello")


def test_text_parts_are_joined_and_empty_fields_are_left_out(folder):
    parts = [{"type": "text", "text": text} for text in ("Hello", " big")]
    message = user(parts, name=None, tool_calls=[])
    assert ids_of(folder, [message]) == ids_of(folder, [user("Hello big")])


def test_wrapped_text_is_one_user_message_unless_it_is_raw(folder):
    wrapping = {"settings": replace(SETTINGS, wraps_text_input=True), "folder": folder}
    assert prepare(**wrapping)["input_ids"][0].tolist() == ids_of(folder, [user("Hello")])
    assert (
        prepare(**wrapping, raw_text=True)["input_ids"].tolist() == prepare()["input_ids"].tolist()
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_control_token_in_a_message_stays_text_however_it_is_cut(kind):
    vocabulary, rng = Vocabulary(KINDS[kind]()), random.Random(kind)
    source = "<s>{% for m in messages %}{{ m.content | trim }}{% endfor %}<|eot|>"
    encoder = encoder_of(vocabulary, source, {})
    fragments = ["<|eot|>", "</s>", "<s>", "<", "<|e", "ot|>", "/s>", "|eot|>", " ", "Hello"]
    for _ in range(300):
        contents = ["".join(rng.choices(fragments, k=rng.randint(1, 3))) for _ in range(3)]
        first, *middle, last = encoder(list(map(user, contents)))
        assert (first, last) == (BOS, EOT)
        assert not {BOS, EOS, EOT} & set(middle)
        assert vocabulary.decode(middle).strip() == "".join(c.strip() for c in contents)


@pytest.mark.parametrize("kind", KINDS)
def test_text_that_only_begins_like_a_control_token_gets_the_tokenizers_own_ids(kind):
    vocabulary = Vocabulary(KINDS[kind]())
    ids = encoder_of(vocabulary, TEMPLATE, {"bos_token": "<s>"})([user("the cat <")] * 2)
    assert ids == vocabulary.encode("<s>the cat <<|eot|>the cat <<|eot|>")


def test_a_turn_marker_that_is_not_flagged_special_is_the_models_alone():
    tokenizer = KINDS["byte_level"]()
    tokenizer.add_tokens(["<think>", "<other>"])
    vocabulary = Vocabulary(tokenizer)
    think, other = vocabulary.encode("<think><other>")
    encoder = encoder_of(vocabulary, "{{ messages[0].content }}<think>", {})
    typed = encoder([user("<think><other>")])
    assert (typed.count(think), typed[-2:]) == (1, [other, think])
    assert encoder([user("<think>", role="assistant")]) == [think, think]


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ("Hello", "messages is not valid JSON"),
        ("[" * 10**5, "messages is not valid JSON"),
        ([], "at least one message"),
        (user("a"), "must be a JSON list"),
        (["a"], r"messages\[0\] must be an object"),
        ([user("a"), {"role": "user"}], r"messages\[1\] needs a role and a content"),
        ([user(3)], r"messages\[0\].content is not supported"),
        ([user([{"type": "image_url"}])], "parts of type image_url are not supported"),
        ([user(["a"])], "each part must be"),
        ([user(None, tool_calls=[{}])], "tool_calls must be a list, in an assistant"),
        ([user("\ud83d")], "half of a surrogate pair"),
        ([user("a", role="<s>")], "refuses these messages: no such role: <s>$"),
        ([user("a")] * 4097, "at most 4096 messages"),
        ([user("x" * 19)], r"Prompt length \(21\) exceeds maximum input length \(20\)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_messages_are_told_what_is_wrong(folder, messages, error):
    with pytest.raises(RequestError, match=error):
        ids_of(folder, messages)


def test_a_model_without_a_template_says_how_to_get_one(tmp_path):
    with pytest.raises(RequestError, match=r"has no chat template.*--chat-template FILE"):
        ids_of(tmp_path, [user("a")])


@pytest.mark.parametrize("source", ["{{ messages.__class__.__mro__ }}", "{{ messages.pop() }}"])
def test_a_template_runs_in_the_sandbox(folder, source):
    (folder / TEMPLATE_FILE).write_text(source)
    with pytest.raises(RequestError, match="unsafe"):
        ids_of(folder, [user("a")])

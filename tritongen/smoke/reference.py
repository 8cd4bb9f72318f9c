"""What --hf-model says of a model. It is read by `transformers`, and needs no weights."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from tritongen.errors import InputError
from tritongen.formats.baseline import Counted, Prompt
from tritongen.hub import find_model


@dataclass(frozen=True)
class Reference:
    counts: Sequence[Counted]
    context_length: int | None


def read_reference(name: str, prompts: Sequence[Prompt]) -> Reference:
    """A conversation that the model's template refuses is left out."""
    model = find_model(name)
    from jinja2 import TemplateError
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    # A model's own class may rebuild the pre-tokenizer, and so differ from its tokenizer.json.
    loader = (
        PreTrainedTokenizerFast if (model.folder / "tokenizer.json").is_file() else AutoTokenizer
    )
    try:
        tokenizer = loader.from_pretrained(
            model.source, revision=model.revision, trust_remote_code=False
        )
    except Exception as error:  # It raises whatever its readers do.
        raise InputError(f"{name} has no tokenizer that can be read: {error}") from error
    counts = []
    for prompt in prompts:
        if isinstance(prompt, str):
            counts.append(Counted(prompt=prompt, tokens=len(tokenizer.encode(prompt))))
        elif tokenizer.chat_template:
            with contextlib.suppress(TemplateError):
                ids = tokenizer.apply_chat_template(
                    prompt, add_generation_prompt=True, return_dict=False
                )
                counts.append(Counted(prompt=prompt, tokens=len(ids)))
    length = model.config.get("max_position_embeddings")
    return Reference(counts, length if isinstance(length, int) else None)

"""Tiny synthetic tokenizers of the three kinds that real models use.

They are written as JSON, which every version of `tokenizers` reads.
"""

import json

from tokenizers import Tokenizer

SPECIALS = ["<unk>", "<s>", "</s>", "<|eot|>"]
UNK, BOS, EOS, EOT = range(4)
_WORDS = "the User Hello big world stop cat sat on mat one two three END"
_LETTERS = [chr(code) for code in range(33, 127)] + ["\n"]


def _bpe(alphabet, space, **options):
    """Merges that make each word one token, with and without its space."""
    vocab, merges = [*SPECIALS, *alphabet], []
    for word in [space * 2, *(space + w for w in _WORDS.split()), *_WORDS.split()]:
        for end in range(2, len(word) + 1):
            if word[:end] not in vocab:
                vocab.append(word[:end])
                merges.append(f"{word[: end - 1]} {word[end - 1]}")
    ids = {token: index for index, token in enumerate(vocab)}
    return {"type": "BPE", "vocab": ids, "merges": merges, **options}


def _tokenizer(template, **parts):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    pieces = [
        {"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}}
        for name in template
    ]
    frame = {
        "type": "TemplateProcessing",
        "single": pieces,
        "pair": [*pieces, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {n: {"id": n, "ids": [i], "tokens": [n]} for i, n in enumerate(SPECIALS)},
    }
    added = [{"id": i, "content": n, "special": True, **flags} for i, n in enumerate(SPECIALS)]
    document = {"version": "1.0", "added_tokens": added, "post_processor": frame, **parts}
    return Tokenizer.from_str(json.dumps(document))


def _replace(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def byte_level():
    """Like Llama 3's."""
    alphabet = map(chr, [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144)])
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return _tokenizer(["<s>", "A"], model=_bpe(alphabet, "Ġ"), pre_tokenizer=step, decoder=step)


def byte_fallback():
    """Like Llama 2's."""
    alphabet = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "你", *_LETTERS]
    normalizers = [{"type": "Prepend", "prepend": "▁"}, _replace(" ", "▁")]
    decoders = [_replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return _tokenizer(
        ["<s>", "A"],
        model=_bpe(alphabet, "▁", unk_token="<unk>", byte_fallback=True),
        normalizer={"type": "Sequence", "normalizers": normalizers},
        decoder={"type": "Sequence", "decoders": decoders},
    )


def unigram():
    """Like T5's, with a few Chinese characters and emoji."""
    vocab = _bpe(["▁", *_LETTERS, *"你好世界é🙂🎉"], "▁")["vocab"]
    model = {"type": "Unigram", "unk_id": UNK, "vocab": [[token, -1.0] for token in vocab]}
    step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return _tokenizer(["A", "</s>"], model=model, pre_tokenizer=step, decoder=step)


KINDS = {"byte_level": byte_level, "byte_fallback": byte_fallback, "unigram": unigram}
VOCAB_SIZE = 512


def write_model(folder, kind="byte_level", config=None, generation=None):
    """A Hugging Face folder without weights. It fits `write_engine(model=SMALL_VOCABULARY)`."""
    folder.mkdir(parents=True, exist_ok=True)
    KINDS[kind]().save(str(folder / "tokenizer.json"))
    files = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": VOCAB_SIZE,
            "max_position_embeddings": 4096,
            **(config or {}),
        },
        "generation_config.json": {"eos_token_id": [EOS, EOT], **(generation or {})},
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2))
    return folder


SMALL_VOCABULARY = {"vocab_size": VOCAB_SIZE}

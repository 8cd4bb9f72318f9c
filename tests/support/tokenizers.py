"""Tiny synthetic tokenizers of the three kinds that real models use."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SPECIALS = ["<unk>", "<s>", "</s>", "<|eot|>"]
UNK, BOS, EOS, EOT = range(4)
_WORDS = "the User Hello big world stop cat sat on mat one two three END"
_LETTERS = [chr(code) for code in range(33, 127)] + ["\n"]


def _merged(alphabet, space):
    """A vocabulary and merges that make each word one token, with and without its space."""
    vocab, merges = [*SPECIALS, *alphabet], []
    for word in [space * 2, *(space + w for w in _WORDS.split()), *_WORDS.split()]:
        for end in range(2, len(word) + 1):
            if word[:end] not in vocab:
                vocab.append(word[:end])
                merges.append((word[: end - 1], word[end - 1]))
    return {token: index for index, token in enumerate(vocab)}, merges


def _framed(tokenizer, template):
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", BOS), ("</s>", EOS)]
    )
    return tokenizer


def byte_level():
    """Like Llama 3's."""
    tokenizer = Tokenizer(models.BPE(*_merged(sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġ")))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return _framed(tokenizer, "<s> $A")


def byte_fallback():
    """Like Llama 2's."""
    alphabet = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "你", *_LETTERS]
    model = models.BPE(*_merged(alphabet, "▁"), unk_token="<unk>", byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return _framed(tokenizer, "<s> $A")


def unigram():
    """Like T5's, with a few Chinese characters and emoji."""
    vocab, _ = _merged(["▁", *_LETTERS, *"你好世界é🙂🎉"], "▁")
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in vocab], unk_id=UNK))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    return _framed(tokenizer, "$A </s>")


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
            "num_attention_heads": 8,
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

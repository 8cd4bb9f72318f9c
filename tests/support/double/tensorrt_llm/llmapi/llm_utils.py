class DecodingConfig(dict):
    """`LLM()` takes this as `speculative_config`, and no plain dict."""


def update_llm_args_with_extra_dict(arguments, extra):
    if "speculative_config" in extra:
        extra["speculative_config"] = DecodingConfig(extra["speculative_config"])
    return arguments | extra

"""The `tensorrt_llm` model's tensor contract, over anything that produces tokens."""

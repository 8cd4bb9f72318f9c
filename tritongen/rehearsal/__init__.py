"""The stand-in for the `tensorrtllm` backend. It is never copied into a repository."""

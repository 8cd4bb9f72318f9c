"""Guided decoding: a guide is compiled before the engine sees it, and its reply is validated."""

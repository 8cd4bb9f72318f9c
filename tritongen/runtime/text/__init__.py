"""Text in and text out: for decoder-only models, T5 and BART."""

"""Rules: pure functions from a typed subject to findings. `rules.RULES` lists them all."""

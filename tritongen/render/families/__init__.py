"""The kinds of deployment. A new kind is a module here, and an entry in `FAMILIES`."""

from tritongen.render.families.family import Family
from tritongen.render.families.speech import SPEECH
from tritongen.render.families.text import TEXT
from tritongen.trtllm.engine import Engine

FAMILIES = (TEXT, SPEECH)


def family_of(engine: Engine) -> Family:
    return next(family for family in FAMILIES if engine.family in family.engines)

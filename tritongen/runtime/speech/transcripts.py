"""The outputs of both speech entry points."""

import numpy as np

from ..inputs import Tensors
from ..vocabulary import Vocabulary


def transcript_tensors(
    vocabulary: Vocabulary, rows: list[list[int]], cut_short: list[bool] | None
) -> Tensors:
    texts = np.array([vocabulary.decode(ids).strip().encode() for ids in rows], np.object_)
    tensors = {"TRANSCRIPTS": texts, "text_output": texts}
    if cut_short is not None:
        reasons = [b"length" if cut else b"stop" for cut in cut_short]
        tensors["finish_reason"] = np.array(reasons, np.object_)
    return tensors

"""Whisper's control tokens, whose ids differ between vocabularies."""

from ..vocabulary import Vocabulary

TASKS = ("transcribe", "translate")
_TIMESTAMP_STEP_S = 0.02


class ControlTokens:
    def __init__(self, vocabulary: Vocabulary) -> None:
        def token(name: str) -> int:
            found: int = vocabulary.tokenizer.token_to_id(f"<|{name}|>")
            return found

        self.end = token("endoftext")
        self.start = token("startoftranscript")
        self.previous = token("startofprev")
        self.english = token("en")
        self.tasks = {task: token(task) for task in TASKS}
        self.no_speech = token("nospeech") or token("nocaptions")
        self.no_timestamps = token("notimestamps")
        # Not every tokenizer has names for the timestamps.
        self.first_timestamp = self.no_timestamps + 1

    def text_of(self, tokens: list[int]) -> list[int]:
        """Without the control tokens and timestamps, which all follow the end token."""
        return [token for token in tokens if token < self.end]

    def seconds(self, token: int) -> float | None:
        """The time that a token stands for, if it is a timestamp."""
        steps = token - self.first_timestamp
        return steps * _TIMESTAMP_STEP_S if steps >= 0 else None

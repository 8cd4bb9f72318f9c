"""Moved to `tritongen.smoke.analysis.transcripts`."""

from tritongen.smoke.analysis.transcripts import error_rate

__all__ = ["error_rate"]

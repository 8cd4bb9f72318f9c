"""Audio in and text out: for Whisper."""

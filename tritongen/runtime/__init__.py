"""The Python that runs inside Triton.

It is copied into repositories as it is, so it imports only itself (relatively), NumPy 1 or 2 and
`tokenizers` 0.19 or later, and runs on Python 3.10.
"""

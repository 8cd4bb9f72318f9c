"""Synthetic faults, each beside its corrected form."""

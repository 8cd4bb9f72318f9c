"""What the probes share in judging replies and in naming causes."""

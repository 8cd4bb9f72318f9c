"""What users store: the spec, the manifest, cases and baselines. One model each."""

"""Engine + model + options -> a plan (pure) -> files -> one safe write."""

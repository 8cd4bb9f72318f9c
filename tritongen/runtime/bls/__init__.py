"""What the orchestrating (BLS) models share: calling the engine, and relaying its stream."""

"""paced_engine.py, with a token every 40 ms. It does nothing but send them."""

from benchmarks import paced_engine

paced_engine.STEP_S = 0.04
TritonPythonModel = paced_engine.TritonPythonModel

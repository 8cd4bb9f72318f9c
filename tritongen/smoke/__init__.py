"""`tritongen smoke`: judge a live Triton server by its answers, not by its health endpoints."""

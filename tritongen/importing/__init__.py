"""`tritongen import`: from a hand-filled repository to a spec."""

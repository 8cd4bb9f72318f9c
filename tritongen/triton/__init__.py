"""What Triton is: readers of its configs, repositories and logs."""

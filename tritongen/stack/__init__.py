"""Compose and Kubernetes files for a rendered repository, and the health check that they run."""

"""Compose files, Kubernetes objects and Dockerfiles that serve rendered repositories."""

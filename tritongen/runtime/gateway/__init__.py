"""The OpenAI API, in front of Triton's gRPC. It is a process of its own, outside Triton."""

# Its files in the root of a repository.
ARCHIVE = "gateway.pyz"
REQUIREMENTS = "gateway-requirements.txt"

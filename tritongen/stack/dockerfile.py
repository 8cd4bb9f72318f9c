"""A stack's images as one Dockerfile, and the commands that build them."""

import shlex
from dataclasses import replace
from pathlib import Path

from tritongen.stack.images import Image
from tritongen.stack.output import Document
from tritongen.stack.plan import GatewayContainer, StackOptions, plan_stack


def dockerfile(options: StackOptions, output: Path | None) -> Document:
    """It has a stage for the gateway, and one for each server."""
    stack = plan_stack(replace(options, openai_port=GatewayContainer.container_port))
    builds = (f"  {_docker_build(output or '-', image, str(image))}" for image in stack.images)
    notes = [*stack.notes(), "note: build the images with these commands:", *builds]
    return Document(stack.dockerfile, notes)


def build_command(options: StackOptions, image: Image, reference: str) -> str:
    """A shell command that writes the Dockerfile of these options, and builds one stage of it."""
    flags = [
        *(("--image", base) for base in options.images),
        ("--gateway-image", options.gateway_image),
        ("--name", options.name),
        ("--templates", options.templates),
    ]
    words = ["tritongen", "stack", "dockerfile", *(f"{f}={value}" for f, value in flags if value)]
    write = shlex.join([*words, *(str(path.resolve()) for path in options.repositories)])
    return f"{write} | {_docker_build('-', image, reference)}"


def _docker_build(file: Path | str, image: Image, reference: str) -> str:
    flags = [f"--file={file}", f"--target={image.name}", f"--tag={reference}"]
    return shlex.join(["docker", "build", *flags, str(image.context)])

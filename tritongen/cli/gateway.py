"""The command is defined in `runtime`, because a repository's gateway.pyz runs the same one."""

from tritongen.runtime.gateway.command import gateway

__all__ = ["gateway"]

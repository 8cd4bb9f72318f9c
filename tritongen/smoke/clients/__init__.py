"""A client owns its protocol: discovery, requests, and the command that repeats one."""

"""`python -m tritongen.stack.health`: the stacks' health check, run by hand."""

import sys

from tritongen.runtime.health_check import main

if __name__ == "__main__":
    sys.exit(main())

"""Running the command line in this process."""

from click.testing import CliRunner

from tritongen.cli import main


def tritongen(*arguments, status=0):
    """Everything that the command printed. It must end with `status`, and with no traceback."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output

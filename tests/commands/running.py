"""Running commands in this process."""

import json

from click.testing import CliRunner

from oocore import commands


def invoke(*arguments):
    result = CliRunner().invoke(commands.oocore, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def answer(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)

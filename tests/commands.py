"""Running the command line inside the test's own process, which is far quicker than starting another."""

import json
import signal
import sys

from rtsep.cli.main import main


class Commands:
    def __init__(self, monkeypatch, capsys, caplog):
        self._monkeypatch, self._capsys, self.log = monkeypatch, capsys, caplog

    def exit_code(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["rtsep", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        try:
            main()
        except SystemExit as ending:
            return ending.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def __call__(self, *arguments):
        """Standard output, from a command that must succeed."""
        code = self.exit_code(*arguments)
        assert not code, code
        return self._capsys.readouterr().out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a command must fail with."""
        message = self.exit_code(*arguments)
        assert isinstance(message, str) and "\n" not in message, message
        return message

"""What the tests share: a project's directory, and the processes that run in it."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# It does as a word in the record tells it: `!drop`, `!retry`, `!escalate`, `!panic` and more.
PROBE = f'policy = "{REPOSITORY}/tests/modules/probe.wasm"\n'


def rules(*listed):
    return f'policy = "builtin:rules"\nsettings.rules = [{", ".join(listed)}]\n'


QUICK_RETRIES = rules('{ class = "transient", decide = "retry", backoff = "1ms" }')


def fail(record):
    raise ValueError("refused")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(what, condition, patience=90):
    end = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < end, f"waited in vain until {what}"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, path):
        self.path = path
        self.started = []
        self.configure()

    def configure(self, orders=""):
        (self.path / "remand.toml").write_text(f"[tables.orders]\n{orders}")
        return self.path / "remand.toml"

    def command(self, *arguments):
        ended = subprocess.run(
            [os.environ["REMAND_BINARY"], *arguments], capture_output=True, text=True, timeout=60
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def rows(self):
        """As the command sees them, from another process."""
        listed = self.command("errors", "export")
        return [json.loads(line) for line in listed.split("\n") if line]

    def start(self, *command):
        pipe = subprocess.PIPE
        self.started.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
        return self.started[-1]

    def start_script(self, code):
        script = self.path / f"script{len(self.started)}.py"
        script.write_text(textwrap.dedent(code))
        return self.start(sys.executable, "-u", script)

    def script(self, code, exits=0):
        process = self.start_script(code)
        out, err = process.communicate(timeout=120)
        assert process.returncode == exits, err
        return out

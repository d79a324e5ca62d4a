"""Runs a Dockerfile's own commands in plain folders, since CI has no container engine.

This machine's Python stands in for the base image, and a folder for each stage's root.
"""

import json
import os
import re
import shlex
import shutil
import string
import subprocess
import sys
from pathlib import Path

_IMAGE_PATH = re.compile(r"(?<![\w/.])/(?:app|data|opt|src)\b")


class Image:
    def __init__(self, dockerfile: Path, context: Path, folder: Path):
        self.root = folder / "root"  # Every stage is built here, as a venv cannot move.
        self._context, self._folder, self._stage = context, folder, None
        for line in dockerfile.read_text().replace("\\\n", " ").splitlines():
            if line and not line.startswith("#"):
                instruction, _, rest = line.partition(" ")
                getattr(self, f"_{instruction.lower()}")(rest.strip())

    def _rooted(self, text):
        return _IMAGE_PATH.sub(lambda path: f"{self.root}{path[0]}", text)

    def _words(self, text):
        return [string.Template(w).substitute(self.env) for w in shlex.split(self._rooted(text))]

    def _from(self, text):
        if self._stage:
            self.root.rename(self._folder / self._stage)
        self.root.mkdir(parents=True)
        self._stage = text.partition(" AS ")[2]
        self.workdir, self.user = self.root, "0"
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}

    def _workdir(self, text):
        self.workdir = Path(self._rooted(text))
        self.workdir.mkdir(parents=True, exist_ok=True)

    def _env(self, text):
        self.env |= dict(word.split("=", 1) for word in self._words(text))

    _arg = _env

    def _copy(self, text):
        words = self._words(text)
        flags = dict(word.split("=") for word in words if word.startswith("--"))
        *sources, target = words[len(flags) :]
        for source in sources:
            if stage := flags.get("--from"):
                found = self._folder / stage / Path(source).relative_to(self.root)
            else:
                found = self._context / source
            if found.is_dir():
                shutil.copytree(found, self.workdir / target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(found, self.workdir / target)

    def _run(self, text):
        env = os.environ | self.env
        subprocess.run(self._rooted(text), shell=True, check=True, cwd=self.workdir, env=env)

    def _user(self, text):
        self.user = text

    def _healthcheck(self, text):
        self.healthcheck = json.loads(text.partition("CMD ")[2])

    def _cmd(self, text):
        self.command = json.loads(text)

    def _volume(self, text):
        assert Path(self._rooted(text)).is_dir(), "It would belong to root."

    def _expose(self, text):
        assert self.env["HELLIG_HTTP"].endswith(f":{text}")

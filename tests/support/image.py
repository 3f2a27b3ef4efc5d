"""The CPU image without Docker: its install, variables, user and entry point, in a folder."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tests.support.programs import REPOSITORY, lacking, output, running

_DOCKERFILE = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")
_BASE = _DOCKERFILE.split("\nFROM ")[1]
VARIABLES = dict(
    pair.split("=", 1) for line in re.findall(r"^ENV (.*)", _BASE, re.M) for pair in line.split()
)
ENTRYPOINT = re.findall(r'^ENTRYPOINT \["(.*)"\]', _BASE, re.M)
_EXTRAS = re.search(r'"/source(\[.*?\])"', _BASE)[1]
_ID = int(re.findall(r"^USER (\d+)", _DOCKERFILE, re.M)[-1])
# Only root can become another user. Anyone else stays who they are, without the right to write.
_USER = {"user": _ID, "group": _ID, "extra_groups": []} if os.geteuid() == 0 else {}


class Image(AbstractContextManager):
    def __init__(self):
        self._uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
        if not self._uv:
            lacking("needs uv: run scripts/setup")
        self._python = _python_for_the_user()
        # Not under pytest's own folder, which is closed to other users.
        self._folder = tempfile.TemporaryDirectory(prefix="image-")
        self.root = Path(self._folder.name)
        self.install = self.root / "opt/offkilter"

    def __enter__(self):
        self.root.chmod(0o755)
        output(self._uv, "venv", "--python", self._python, self.install)
        pins = ("--constraints", REPOSITORY / "constraints.txt")
        wanted = f"{REPOSITORY}{_EXTRAS}"
        output(self._uv, "pip", "install", "--python", self.install, *pins, wanted, umask=0o022)
        shutil.copy(REPOSITORY / "deploy/entrypoint", self.install / "bin")
        (self.install / "compiled").mkdir()
        for folder, _, _ in os.walk(self.install):
            Path(folder).chmod(0o555)
        _open_folder(self.root / "bytecode")
        return self

    def __exit__(self, *_):
        self._folder.cleanup()

    def keep_compiled_code(self, container):
        """As the Dockerfile does with what the demo's worker has compiled."""
        kept = self.install / "compiled"
        kept.chmod(0o755)
        shutil.copytree(container.place(VARIABLES["NUMBA_CACHE_DIR"]), kept, dirs_exist_ok=True)
        for path in kept.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)


class Container:
    """It listens on loopback, has its paths in the image's folder, and sees `swaps` made."""

    def __init__(self, image, name, swaps, variables=(), files=()):
        self._image, own = image, image.root / name
        self._swaps = swaps | {"/opt/offkilter": image.install, "0.0.0.0": "127.0.0.1"}
        self._swaps |= {path: f"{own}{path}" for path in ("/tmp", "/etc/offkilter", "/model")}
        self.log = image.root / f"{name}.log"
        _open_folder(own / "tmp")
        for path, content in dict(files).items():
            file = Path(self.place(path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(
                content if isinstance(content, bytes) else self.place(content).encode()
            )
        given = VARIABLES | dict(variables)
        self._variables = {name: self.place(value) for name, value in given.items()} | {
            "PATH": self.place(VARIABLES["PATH"]).replace("$PATH", os.defpath),
            "PYTHONPYCACHEPREFIX": str(image.root / "bytecode"),  # which pip puts in the image
        }

    def place(self, text):
        words = "|".join(map(re.escape, self._swaps))
        return re.sub(rf"(?<![\w/.])({words})\b", lambda old: str(self._swaps[old[0]]), text)

    def start(self, command):
        return running([*map(self.place, command)], self.log, **self._options())

    def succeeds(self, command):
        return subprocess.run([*map(self.place, command)], **self._options()).returncode == 0

    def _options(self):
        return {"env": self._variables, "cwd": self._image.install, **_USER}


def _open_folder(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o1777)


def _python_for_the_user():
    """The one that runs the tests may lie in a home folder."""
    for python in os.path.realpath(sys.executable), "/usr/bin/python3":
        check = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
        with suppress(OSError):
            if subprocess.run(check, cwd="/", **_USER).returncode == 0:
                return python
    return lacking("needs a Python of 3.11 or later that any user can run")

"""The network, and a user's machine on it: a home, a project folder and an active virtualenv."""

import contextlib
import json
import os
import random
import re
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import venv
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import psutil
from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from tests.guard.mainland import content, faults, hosts
from tests.guard.mainland.namespace import Namespace
from tests.guard.mainland.server import (
    AUTHORITY,
    GIT_PORT,
    HTTP_PORT,
    HTTPS_PORT,
    SSH_PORT,
    Connection,
)
from tests.guard.origins import home_variables
from tests.guard.packages import PAYLOAD, repository

PORTS = (HTTPS_PORT, HTTP_PORT, SSH_PORT, GIT_PORT, hosts.PROXY_PORT)
GRACE = 3
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# The settings of this machine's own tools.
SETTINGS = ("/etc/pip.conf", "/etc/npmrc", "/usr/etc/npmrc", "/etc/gitconfig", "/etc/apt")
PIP = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"

_SET_UP = f"""
ip address add {hosts.OWN_ADDRESS}/32 dev lo
ip route add local {hosts.PUBLIC} dev lo src {hosts.OWN_ADDRESS}
nft 'add table ip wall
    add chain ip wall input {{ type filter hook input priority 0; }}
    add rule ip wall input ip daddr {hosts.FORGED_ADDRESS} drop
    add rule ip wall input ip daddr != {hosts.PUBLIC} tcp dport {{ {HTTPS_PORT}, {HTTP_PORT} }} \
        reject with tcp reset'
rm -rf {" ".join(SETTINGS)} /etc/ssl/certs /var/lib/apt/lists/*
mkdir -p /etc/ssl/certs/java /etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d
"""


class Done(NamedTuple):
    status: int | None  # None if it was still running when the time was up.
    seconds: float
    lines: list  # Of its stdout and stderr, each with the seconds after which it came.

    @property
    def output(self):
        return "".join(line for _, line in self.lines)


def _stop(process):
    """End a command and all that it started, as an agent does when its time is up."""
    left = psutil.Process(process.pid).children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for each in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(each)
        _, left = psutil.wait_procs(left, GRACE)
    process.wait()


class Mainland:
    """Every host is healthy until `impair` is called.

    `files` is the hosts' store, where a key may also be a compiled pattern. `repositories` gives,
    for a name, a function that returns its folder. `variables` is the user's environment.
    `services` has a handler class for each further port, such as that of an agent's model.
    """

    def __init__(self, services=()):
        self._services = dict(services)
        self.files = dict(content.standard())
        self.repositories = {"repo": repository}
        self.faults = []
        self.contacted, self.requests, self.bytes_sent = [], [], 0
        self.closing = threading.Event()
        self._addresses = dict(hosts.ADDRESSES)
        self._strikes, self._luck, self._lock = Counter(), random.Random(0), threading.Lock()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            # Not in /tmp, which an agent's sandbox may hide.
            root = tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True)
            self.root = Path(stack.enter_context(root))
            self.inside = stack.enter_context(Namespace(self.root, [*PORTS, *self._services]))
            self.inside.configure(_SET_UP)
            self._write_system_files()
            self._make_user()
            accepting = threading.Thread(target=self._accept, daemon=True)
            accepting.start()
            stack.callback(accepting.join)
            stack.callback(self.closing.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def impair(self, *new):
        for fault in new:
            assert fault.mode in faults.MODES, fault
            assert fault.host in (*hosts.MOUNTS, hosts.PROXY), fault
            self.faults.append(fault)
            if fault.mode in faults.DNS:
                answers = {"poisoned": hosts.FORGED_ADDRESS, "null-dns": "0.0.0.0"}
                self._addresses[fault.host] = answers.get(fault.mode)
                self._write_names()
            elif fault.mode in faults.PACKETS:
                self._filter(fault)

    def write(self, files):
        """Each name starts from the project's folder, from `~`, or from `/` inside."""
        for name, text in files.items():
            if name.startswith("/"):
                path = self.inside.path(name)
            else:
                path = self.folder / name.replace("~", str(self.home))
            path.parent.mkdir(parents=True, exist_ok=True)
            body = json.dumps(text) if isinstance(text, dict) else text
            body = body.encode() if isinstance(body, str) else body
            path.write_bytes(body)
            path.chmod(0o755 if body.startswith(b"#!") else 0o644)

    def configure_guard(self, settings):
        self.variables["STALLGUARD_CONFIG"] = str(self.home / "stallguard.json")
        self.write({"~/stallguard.json": settings})

    def run(self, command, seconds=60, **variables):
        """Run a line in bash, or an argv, from the project's folder, with a pipe as its output."""
        argv = ["bash", "-c", command] if isinstance(command, str) else command
        began, lines = time.monotonic(), []
        process = subprocess.Popen(
            self.inside.command(argv, self.folder),
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )

        def read():
            with process.stdout:
                for line in process.stdout:
                    lines.append((time.monotonic() - began, line))

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        status, elapsed = process.returncode, time.monotonic() - began
        if status is None:
            _stop(process)
        reader.join(1)  # A process that it left behind may hold the pipe open.
        return Done(status, elapsed, list(lines))

    def must(self, line):
        """Run a step of the preparation."""
        done = self.run(line, seconds=180)
        assert done.status == 0, f"{line}\n{done.output}"
        return done.output

    def add_pip(self, environment):
        """Put pip in a virtualenv, without the seconds that ensurepip takes."""
        (packages,) = environment.glob("lib/*/site-packages")
        (packages / "pip").symlink_to(Path(find_spec("pip").origin).parent)
        for name in ("pip", "pip3"):
            (environment / "bin" / name).write_text(f"#!{environment}/bin/python\n{PIP}")
            (environment / "bin" / name).chmod(0o755)

    def add_ssh_key(self):
        """The user has a key that GitHub accepts, and has been to github.com by ssh before."""
        self.must("""mkdir ~/.ssh /run/sshd -p && cd ~/.ssh &&
            ssh-keygen -qt ed25519 -N '' -f id_ed25519 && ssh-keygen -qt ed25519 -N '' -f host &&
            echo github.com $(cat host.pub) > known_hosts""")
        # ssh finds the home in /etc/passwd, and ignores HOME.
        users = self.inside.path("/etc/passwd").read_text().splitlines()[1:]
        ours = [f"{name}:*:0:0::{self.home}:/bin/sh" for name in ("root", "git")]
        self.write({"/etc/passwd": "\n".join([*ours, *users, ""])})

    # What a connection needs of its server.

    def striking(self, host, modes, path=""):
        """The fault that strikes this time, if any."""
        with self._lock:
            for fault in self.faults:
                if fault.host != host or fault.mode not in modes or not re.search(fault.only, path):
                    continue
                is_spared = self._strikes[fault] and self._luck.random() < fault.spares
                if not is_spared and self._strikes[fault] != fault.times:
                    self._strikes[fault] += 1
                    return fault
        return None

    def file(self, path):
        patterns = (key for key in self.files if isinstance(key, re.Pattern) and key.search(path))
        return self.files.get(path if path in self.files else next(patterns, None))

    def has_folder(self, path):
        return path.endswith("/") and any(str(key).startswith(path) for key in self.files)

    def count(self, size):
        with self._lock:
            self.bytes_sent += size

    def serve_ssh(self, connection):
        """Whatever repository is asked for, this gives `repo`."""
        settings = {
            "HostKey": self.home / ".ssh/host",
            "AuthorizedKeysFile": self.home / ".ssh/id_ed25519.pub",
            "StrictModes": "no",
            "ForceCommand": f"git upload-pack {repository()}",
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        argv = self.inside.command([shutil.which("sshd"), "-i", "-f", os.devnull, *options])
        subprocess.run(argv, stdin=connection, stdout=connection, stderr=subprocess.DEVNULL)

    def _accept(self):
        with selectors.DefaultSelector() as selector:
            for listener in self.inside.listeners:
                selector.register(listener, selectors.EVENT_READ)
            while not self.closing.is_set():
                for ready, _ in selector.select(0.2):
                    accepted = ready.fileobj.accept()
                    threading.Thread(target=self._serve, args=accepted, daemon=True).start()

    def _serve(self, connection, peer):
        with connection, contextlib.suppress(OSError):
            self._services.get(connection.getsockname()[1], Connection)(connection, peer, self)

    def _filter(self, fault):
        if fault.host == hosts.PROXY:
            match = f"tcp dport {hosts.PROXY_PORT}"
        else:
            match = f"ip daddr {hosts.ADDRESSES[fault.host]} tcp dport {fault.port or '1-65535'}"
        verdict = "drop" if fault.mode == "drop" else "reject with tcp reset"
        self.inside.configure(f"nft add rule ip wall input {match} {verdict}")

    def _write_names(self):
        known = [f"{address} {host}\n" for host, address in self._addresses.items() if address]
        self.write({"/etc/hosts": f"127.0.0.1 localhost {os.uname().nodename}\n{''.join(known)}"})

    def _write_system_files(self):
        self._write_names()
        pem = AUTHORITY.cert_pem.bytes()
        for_java = [pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem), b"test")]
        self.inside.path("/etc/resolv.conf").unlink(missing_ok=True)  # It may be a link.
        self.write(
            {
                "/etc/resolv.conf": "nameserver 127.0.0.1\n",  # Nothing listens there.
                BUNDLE: pem,
                "/etc/ssl/certs/java/cacerts": pkcs12.serialize_java_truststore(
                    for_java, NoEncryption()
                ),
                "/etc/wgetrc": f"ca_certificate = {BUNDLE}\n",
            }
        )

    def _make_user(self):
        self.home, self.folder = self.root / "home", self.root / "project"
        for folder in (self.home, self.folder, self.root / "tmp"):
            folder.mkdir()
        environment = self.home / "env"
        venv.create(environment, symlinks=True)
        self.add_pip(environment)
        self.payload = self.root / "payload.bin"
        self.payload.write_bytes(PAYLOAD)
        self.write({"~/.gitconfig": "[user]\nname = user\nemail = user@example.test\n"})
        folders = [environment / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = {
            "PATH": os.pathsep.join(map(str, folders)),
            **home_variables(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "VIRTUAL_ENV": str(environment),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "GOSUMDB": "off",  # Its answers are signed, so it cannot be acted.
            # For the tools that carry their own list of authorities.
            **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), BUNDLE),
        }

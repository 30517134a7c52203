"""A deployed consortium on loopback, driven through the command line as its operators would."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

SCRIPTS = Path(sys.executable).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds: float = 120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return found


def environment(**extra: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return kept | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"} | extra


class LoopbackConsortium:
    """`who` is a site's name, or "coordinator"."""

    def __init__(self, root: Path, data: dict[str, Path], env: dict | None = None) -> None:
        self.extra_environment = env or {}
        self.root, self.sites, self.port = root, list(data), free_port()
        self.processes: dict[str, subprocess.Popen] = {}
        self.fingerprints: dict[str, str] = {}
        root.mkdir(parents=True, exist_ok=True)
        self.coordinator("init", "--address", f"127.0.0.1:{self.port}")
        for site, folder in data.items():
            self.add_site(site, folder)
        self.coordinator("enrol", *(root / site / "site-card.json" for site in data))

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        for who in list(self.processes):
            self.kill(who)

    def add_site(self, site: str, data: Path) -> None:
        printed = self.site(site, "init", site, "--data", data).stdout
        self.fingerprints[site] = re.search(r"Fingerprint: (\S+)", printed)[1]
        self.site(site, "join", self.root / "coordinator/invitation.json")

    def site(self, who: str, *arguments, **options):
        return self._command(who, "site", *arguments, **options)

    def coordinator(self, *arguments, **options):
        return self._command("coordinator", "coordinator", *arguments, **options)

    def study(self, *arguments, **options):
        return self._command("coordinator", "study", *arguments, **options)

    def launch(self, who: str, *arguments, **env: str) -> None:
        role = "coordinator" if who == "coordinator" else "site"
        with (self.root / f"{who}.log").open("a") as log:
            self.processes[who] = subprocess.Popen(
                self._line(who, role, "run", *arguments),
                stdout=log,
                stderr=log,
                env=environment(**self.extra_environment, **env),
            )

    def launch_all(self) -> None:
        for who in ["coordinator", *self.sites]:
            self.launch(who)

    def kill(self, who: str) -> None:
        process = self.processes.pop(who)
        process.kill()
        process.wait()

    def log(self, who: str) -> str:
        return (self.root / f"{who}.log").read_text()

    def propose(self, study: str, plan: str) -> None:
        (self.root / "plan.toml").write_text(plan)
        sites = [f"--site={site}" for site in self.sites]
        self.study("start", study, "--plan", self.root / "plan.toml", *sites)

    def await_proposal(self, study: str, site: str, attempt: int = 0) -> None:
        decision = self.root / site / f"decisions/{study}.json"
        wait_until(lambda: read_json(decision).get("spec", {}).get("attempt") == attempt)

    def approve(self, study: str, sites: list[str] | None = None, attempt: int = 0) -> None:
        peers = [f"--peer={name}={digits}" for name, digits in self.fingerprints.items()]
        for site in sites or self.sites:
            self.await_proposal(study, site, attempt)
            self.site(site, "approve", study, "--yes", *peers)

    def status(self, study: str) -> dict:
        return read_json(self.root / f"coordinator/studies/{study}/status.json")

    def results(self, study: str) -> dict:
        self.study("status", study, "--wait")
        self.study("fetch", study, "--out", self.root / f"{study}-out")
        return read_json(self.root / f"{study}-out/results.json")

    def audit(self, who: str) -> list[dict]:
        lines = (self.root / who / "audit.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def _line(self, who: str, *arguments) -> list[str]:
        return [str(SCRIPTS / "oncofusion"), *map(str, arguments), "--home", str(self.root / who)]

    def _command(self, who: str, *arguments, check: bool = True, answers: str = "", **env: str):
        done = subprocess.run(
            self._line(who, *arguments),
            input=answers,
            capture_output=True,
            text=True,
            env=environment(**self.extra_environment, **env),
            timeout=600,
        )
        if "Traceback" in done.stderr or (check and done.returncode):
            raise RuntimeError(done.stdout + done.stderr)
        return done


def read_json(path: Path) -> dict:
    return json.loads(path.read_text()) if path.exists() else {}

"""Stand-ins for the commands of batch systems that the tests cannot install, with output as their manuals give it.

`python standin.py FOLDER COMMAND ...` is one command. Each job is a JSON file in FOLDER, named for its place (a
cluster, server or schedd) and its number. Each place counts from 501, and the default place is "home".
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel"),
    "pbs": ("qsub", "qstat", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
    "htcondor": ("condor_submit", "condor_q", "condor_rm"),
}
QUEUED = {"sbatch": "PENDING", "qsub": "Q", "bsub": "PEND", "condor_submit": "1"}
RUNNING = {"sbatch": "RUNNING", "qsub": "R", "bsub": "RUN", "condor_submit": "2"}


class StandIn:
    def __init__(self, folder):
        self.folder = Path(folder)

    def install(self, system):
        """Write the commands, and return a PATH that finds them."""
        self.folder.mkdir()
        for name in COMMANDS[system]:
            command = shlex.join([sys.executable, "-I", "-S", __file__, str(self.folder), name])
            (self.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / name).chmod(0o755)
        return f"{self.folder}:{os.environ['PATH']}"

    def read(self, name):
        with suppress(FileNotFoundError):
            return json.loads((self.folder / f"{name}.json").read_text())
        return {}

    def write(self, name, **values):
        (draft := self.folder / f"{os.getpid()}.draft").write_text(json.dumps(self.read(name) | values))
        draft.rename(self.folder / f"{name}.json")

    def set_new_jobs(self, **values):
        """What a job is once submitted: its `state`, `reason` and hold `code`, or `runs=True` to really run it."""
        self.write("new", **values)

    def jobs(self, place="*"):
        return {path.stem: self.read(path.stem) for path in sorted(self.folder.glob(f"{place}-*.json"))}

    def live(self):
        return [name for name, job in self.jobs().items() if not job.get("cancelled")]

    def kill_all(self):
        for name in self.live():
            self._cancel(name)

    def _listed(self, place):
        return {name.rpartition("-")[2]: job for name, job in self.jobs(place).items() if not job.get("cancelled")}

    def _submit(self, command, place, script, arguments=None, environment=None):
        number = 501 + len(self.jobs(place))
        job = {"state": QUEUED[command], "script": script} | self.read("new")
        if job.get("runs"):
            output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdin": subprocess.DEVNULL}
            arguments = arguments or ["bash", "-c", script]
            process = subprocess.Popen(arguments, env=environment, start_new_session=True, **output)
            job |= {"state": RUNNING[command], "pid": process.pid}
        self.write(f"{place}-{number}", **job)
        time.sleep(self.read("faults").get("delay", 0))
        return number

    def _cancel(self, name):
        if self.read("faults").get("cancel"):
            sys.exit("error: cannot contact the server")
        if (job := self.read(name)) and not job.get("cancelled"):
            self.write(name, cancelled=True)
            if "pid" in job:
                with suppress(ProcessLookupError):
                    os.killpg(job["pid"], signal.SIGKILL)

    def sbatch(self, _):
        script = sys.stdin.read()
        place = find(r"#SBATCH (?:--clusters=|-M )(\S+)", script, os.environ.get("SLURM_CLUSTERS"))
        number = self._submit("sbatch", place or "home", script)
        print(f"Submitted batch job {number} on cluster {place}" if place else f"Submitted batch job {number}")

    def squeue(self, words):
        if place := find(r"--clusters=(\S+)", " ".join(words)):
            print(f"CLUSTER: {place}")
        for number, job in self._listed(place or "home").items():
            print(number, job["state"], job.get("reason", "None"))

    def scancel(self, words):
        for number in filter(str.isdigit, words):
            self._cancel(find(r"--clusters=(\S+)", " ".join(words), "home") + f"-{number}")

    def qsub(self, _):
        script = sys.stdin.read()
        place = find(r"#PBS -q \S*@(\S+)", script, "home")
        print(f"{self._submit('qsub', place, script)}.{place}")

    def qstat(self, words):
        assert words[0] == "-f"
        status = 0
        for number, _, place in (word.partition(".") for word in words[1:]):
            if not (job := self._listed(place or "home").get(number)):
                print(f"qstat: Unknown Job Id {number}.{place}", file=sys.stderr)
                status = 153
                continue
            lines = [f"Job Id: {number}.{place}", "    Job_Name = ridgedist", f"    job_state = {job['state']}"]
            lines += ["    Variable_List = PBS_O_HOME=/home/me,", "\tPBS_O_LANG=C"]
            if reason := job.get("reason"):
                lines += [f"    comment = {reason[:30]}", f"\t{reason[30:]}"]
            print(*lines, "    project = _pbs_project_default", "", sep="\n")
        sys.exit(status)

    def qdel(self, words):
        for number, _, place in (word.partition(".") for word in words):
            self._cancel(f"{place or 'home'}-{number}")

    def bsub(self, _):
        print(f"Job <{self._submit('bsub', 'home', sys.stdin.read())}> is submitted to default queue <normal>.")

    def bjobs(self, words):
        default = os.environ.get("LSB_BJOBS_FORMAT", "jobid user stat queue")
        fields = (words[words.index("-o") + 1] if "-o" in words else default).split()
        wanted = set(filter(str.isdigit, words))
        if not (jobs := self._listed("home")):
            sys.exit("No job found")
        if "-noheader" not in words:
            print(*map(str.upper, fields))
        for number in jobs.keys() & (wanted or jobs.keys()):
            job = jobs[number]
            reason_field = "exit_reason" if job["state"] == "EXIT" else "pend_reason"
            values = {"jobid": number, "user": "me", "stat": job["state"], "queue": "normal"}
            print(*((values | {reason_field: job.get("reason", "-")}).get(field, "-") for field in fields))

    def bkill(self, words):
        for number in words:
            self._cancel(f"home-{number}")

    def condor_submit(self, words):
        script = sys.stdin.read()
        # A job's environment is empty, and in its description $(NAME) is a macro, which is empty if it is not defined.
        expanded = re.sub(r"\$\((\w+)\)", lambda macro: "$" if macro[1] == "DOLLAR" else "", script)
        quoted = re.findall(
            r"(?:'(?:[^']|'')*'|[^\s'])+", find(r'(?m)^Arguments = "(.*)"', expanded).replace('""', '"')
        )
        arguments = [re.sub(r"'((?:[^']|'')*)'", lambda part: part[1].replace("''", "'"), word) for word in quoted]
        program = find(r"(?m)^Executable = (.*)", expanded)
        place = find(r"-(?:name|remote) (\S+)", " ".join(words), "home")
        number = self._submit("condor_submit", place, script, [program, *arguments], {})
        print(f"Submitting job(s).\n1 job(s) submitted to cluster {number}.")

    def condor_q(self, words):
        jobs = self._listed(find(r"-name (\S+)", " ".join(words), "home"))
        for number in jobs.keys() & set(words):
            job = jobs[number]
            if "-better-analyze" in words:
                print(job.get("analysis", "      4 are able to run your job"))
                continue
            values = {"ClusterId": number, "JobStatus": job["state"]}
            values |= {"HoldReasonCode": job.get("code"), "HoldReason": job.get("reason")}
            print(*(values.get(name) or "undefined" for name in words[words.index("-af") + 1 :]))

    def condor_rm(self, words):
        assert words.count("-name") < 2
        for number in filter(str.isdigit, words):
            self._cancel(find(r"-name (\S+)", " ".join(words), "home") + f"-{number}")


def find(pattern, text, default=None):
    return found[1] if (found := re.search(pattern, text)) else default


if __name__ == "__main__":
    getattr(StandIn(sys.argv[1]), sys.argv[2])(sys.argv[3:])

"""Stopping and killing processes without Linux's means."""

import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.usefixtures("off_linux")

SLEEPS = "import time; print('asleep', flush=True); time.sleep(60); print('awake')"
STARTS_A_SLEEPER = f"import subprocess, sys; subprocess.call([sys.executable, '-c', {SLEEPS!r}])"


def start(source):
    """Starts Python as a script's `&` does, which is with SIGINT ignored."""
    opening = "import subprocess, sys, time\nfrom pytest_maremark import system\nassert not system.LINUX\n"
    options = {}
    if sys.platform != "win32":
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
    argv = [sys.executable, "-c", opening + textwrap.dedent(source)]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def rest_of_the_output(process):
    """The pipe closes only when all processes that hold it are gone."""
    with process:
        return process.stdout.read().strip()


def test_a_process_that_is_asked_to_stop_tears_down():
    child = "from pytest_maremark import system; system.accept_stop_signal()\n"
    child += f"try: {SLEEPS}\nexcept KeyboardInterrupt: print('torn down')"
    process = start(f"""
        with system.started([sys.executable, "-c", {child!r}], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            system.ask_to_stop(child.pid)
            print(child.stdout.read().decode())
    """)
    assert rest_of_the_output(process) == "torn down"


def test_a_deadline_interrupts_a_job_in_the_background():
    process = start("""
        try:
            with system.interrupted_after(0.01):
                for _ in range(6000): time.sleep(0.01)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert rest_of_the_output(process) == "interrupted"


def test_the_users_run_ends_with_a_killed_gate():
    process = start(f"""
        with system.started_beside_us([sys.executable, "-c", {SLEEPS!r}], stdout=sys.stdout):
            sys.stdin.readline()
            print("watched", flush=True)
            sys.stdin.readline()
    """)
    assert process.stdout.readline() == "asleep\n"
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "watched\n"
    process.kill()
    assert rest_of_the_output(process) == ""


def test_a_hung_run_is_killed_with_its_children():
    process = start(f"""
        with system.started_beside_us([sys.executable, "-c", {STARTS_A_SLEEPER!r}], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            system.kill_with_descendants(child.pid)
            print(child.stdout.read())
    """)
    assert rest_of_the_output(process) == "b''"

"""The setup line, in real shells on this machine, over ssh and in the lab."""

import json
import os
import sys
import uuid
from pathlib import Path

import pytest

import ringcheck
from ringcheck.cluster.spec import resolve_cluster
from ringcheck.cluster.transport import pipe
from ringcheck.session import open_private
from support import check_json, marked_processes, need, run_cli, wait_until
from support.redaction_check import assert_redacts_well

SECRET = "plum-47-tree"
GLOO_JOB = (
    "import torch, torch.distributed as dist; dist.init_process_group('gloo'); "
    "dist.all_reduce(total := torch.ones(1)); assert total.item() == 2; "
    # Otherwise Gloo's threads may abort the process while Python ends.
    "dist.destroy_process_group()"
)


@pytest.fixture(autouse=True)
def in_bash(monkeypatch):
    monkeypatch.setenv("SHELL", need("bash"))


def session_with(setup, **more):
    return open_private(resolve_cluster(setup=setup, engines=False, **more))


def printed(session, command, env=None):
    result = session.run(command, env)
    assert result.status == "pass", result
    return result.run.of("command")[0].output


def test_it_holds_for_every_task_under_the_users_own_variables_and_shows_no_secret(monkeypatch):
    monkeypatch.setenv("NCCL_PROTO", "LL")
    # An active virtual environment exports the prompt, which bash drops by itself.
    monkeypatch.setenv("PS1", "(.venv) $ ")
    Path("work").mkdir()
    Path("env.sh").write_text(
        f"export NCCL_DEBUG=WARN NOTE='private \\n words' DB_PASSWORD={SECRET}\n"
        "echo logged in as $DB_PASSWORD\n"
        "unset NCCL_PROTO\ncat\n[ -f none ] && echo found\nulimit -S -s 4000\ncd work\n"
    )
    setup = "set -u; source env.sh\nexport PATH=/opt/cuda/bin:$PATH HF_TOKEN=typed-in-the-line # a comment"
    with ringcheck.connect(setup=setup) as session:
        shown = repr(session.result("hosts"))
        assert session.verdict.status == "pass", shown
        for words in (
            "sets NCCL_DEBUG=WARN",
            "sets PATH=/opt/cuda/bin:$PATH",
            "sets DB_PASSWORD, HF_TOKEN and NOTE (values not recorded)",
            "unsets NCCL_PROTO",
            "sets the limit on stack size to 4096000",
            f"moves to {Path('work').absolute()}",
        ):
            assert words in shown
        assert "PS1" not in shown
        show = 'echo "$NCCL_DEBUG ${NCCL_PROTO-none} $(ulimit -s) ${PWD##*/} ${#NOTE}"'
        assert printed(session, show) == ["WARN none 4000 work 16"]
        with ringcheck.resume() as resumed:
            assert printed(resumed, "echo $NCCL_DEBUG", {"NCCL_DEBUG": "INFO"}) == ["INFO"]
    assert_redacts_well(session.record)
    record = session.record_path.read_text()
    assert [word for word in (SECRET, "private", "typed-in-the-line") if word in record] == []
    assert session.record_path.with_name(".current.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("shell", "line"),
    [("zsh", "export A=1\nexport NCCL_DEBUG=WARN"), ("tcsh", "setenv A 1\nsetenv NCCL_DEBUG WARN")],
)
def test_it_runs_in_the_users_own_shell(shell, line, monkeypatch):
    monkeypatch.setenv("SHELL", need(shell))
    with session_with(line) as session:
        survey = session.hosts().run.by_node("survey")["localhost"]
    assert (survey["setup"]["shell"], survey["env"]["NCCL_DEBUG"]) == (shell, "WARN")
    with session_with("source absent") as session:
        (finding,) = session.hosts().findings
    assert (finding.id, "absent" in finding.summary) == ("setup-failed", True), finding


def test_connecting_again_runs_an_edited_script():
    Path("env.sh").write_text("export NCCL_DEBUG=WARN\n")
    with ringcheck.connect(setup=". ./env.sh", engines=False) as first:
        Path("env.sh").write_text("set -x; export NCCL_DEBUG=INFO\n")
        with ringcheck.connect(setup=". ./env.sh", engines=False) as second, ringcheck.resume() as resumed:
            assert "sets NCCL_DEBUG=INFO" in repr(second.result("hosts"))
            assert first.record_path != second.record_path == resumed.record_path
            assert printed(first, "echo $NCCL_DEBUG") == ["INFO"]


def test_the_jobs_python_is_found_after_it_unless_one_is_named(tmp_path):
    (tmp_path / "venv").symlink_to(sys.prefix)
    activated = str(tmp_path / "venv" / "bin" / "python3")
    for setup, named, python in (
        (f"export PATH={tmp_path}/venv/bin:$PATH", None, activated),
        (f"export PATH={tmp_path}/venv/bin:$PATH", sys.executable, sys.executable),
        ("export NCCL_DEBUG=WARN", None, sys.executable),
    ):
        with session_with(setup, python=named) as session:
            assert session.hosts().run.by_node("survey")["localhost"]["python"] == python


def test_module_is_defined_though_no_login_shell_ran(tmp_path, monkeypatch):
    (tmp_path / "init").mkdir()
    (tmp_path / "init" / "bash").write_text('module() { export LOADEDMODULES="$2"; }\n')
    monkeypatch.setenv("MODULESHOME", str(tmp_path))
    with session_with("module load cuda/12") as session:
        assert "sets LOADEDMODULES=cuda/12" in repr(session.hosts())


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (". ./env.sh; echo $DB_PASSWORD; source absent", "status 1 in bash: "),
        ("echo no licence; exit 0", "made bash exit with status 0: no licence"),
        ("if (", "syntax error"),
    ],
)
def test_a_failure_is_a_finding_with_its_output_and_no_step_passes(setup, words):
    Path("env.sh").write_text(f"export DB_PASSWORD={SECRET}\n")
    with session_with(setup) as session:
        summary = session.check("connectivity")
        assert session.inspect(watch_s=1).findings[0].id == "setup-failed"
    first = summary.findings[0]
    assert (first.id, first.nodes, words in first.summary) == ("setup-failed", ["localhost"], True), first
    assert "pass" not in session.summary().steps.values()
    assert SECRET not in json.dumps(summary.to_json())


@pytest.mark.parametrize("setup", ["false; export A=1", ". ./env.sh"])
def test_an_error_that_the_shell_went_past_is_no_pass(setup):
    Path("env.sh").write_text("no-such-module load cuda\nexport A=1\n")
    with session_with(setup) as session:
        ids = [finding.id for finding in session.hosts().findings]
    assert (ids[0], "setup-ran" in ids) == ("setup-had-errors", False)


def test_a_line_that_hangs_is_named_and_ended_even_where_the_launcher_leaves_it(monkeypatch):
    monkeypatch.setenv("TEST_MARK", mark := uuid.uuid4().hex)
    monkeypatch.setattr(pipe, "START_TIMEOUT_S", 3.0)
    # As with ssh, the end of the launcher does not reach the node's processes.
    Path("detach").write_text('exec 3<&0 4>&1; (setsid -f "$@" <&3 2>&1 >&4) | cat >&2')
    with session_with("echo waiting for a licence; sleep 500", hosts="a", via="sh detach") as session:
        (finding,) = session.hosts().findings
    assert (finding.id, "did not finish" in finding.summary) == ("setup-failed", True), finding
    assert "a: waiting for a licence" in finding.evidence
    wait_until(lambda: not marked_processes(mark), 15)


def test_a_repeated_report_shows_the_line_and_never_runs_it():
    run_cli("check", "--no-engines", "--steps", "hosts", "--setup", "touch ran", "--save", "theirs.json")
    os.remove("ran")
    done = run_cli("repeat", "theirs.json", "--no-engines")
    assert "Read it before you give it to --setup: touch ran" in " ".join(done.stdout.split())
    assert not Path("ran").exists()


def test_a_fault_that_only_the_script_brings_in_is_found_fixed_and_proved(namespaces):
    where = ["--lab", "setup-script", "--no-engines", "--steps", "hosts,connectivity,interfaces"]
    assert check_json(*where)["verdict"]["status"] == "pass"
    with session_with(". $JOB_SETUP", lab="setup-script") as session:
        first = session.check("hosts,connectivity,interfaces", try_fixes=True).findings[0]
        assert (first.id, first.nodes) == ("no-interface-matches", ["node1", "node2"])
        assert first.fix.verified, first
        assert "Your setup line sets" in first.fix.text
        pytest.importorskip("torch")
        job = f'python -c "{GLOO_JOB}"'
        assert "ib0" in repr(session.run(job).findings)
        assert session.run(job, first.fix.env).status == "pass"

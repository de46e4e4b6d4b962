"""The command line. Commands import what they need as they run, so that --help is immediate."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ringcheck.errors import RingcheckError
from ringcheck.version import __version__

if TYPE_CHECKING:
    from ringcheck.views.results import Summary

EXIT_FAILED, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, help_text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find out why multi-node GPU training fails or crawls."""
    if version or context.invoked_subcommand is None:
        print(f"ringcheck {__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def notebooks(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("ringcheck-notebooks"),
    launch: Annotated[bool, typer.Option("--open/--no-open", help="Open JupyterLab there.")] = True,
    jupyter: Annotated[
        list[str] | None, _option("OPTION", "Pass this on, as in --jupyter=--no-browser.")
    ] = None,
) -> None:
    """Copy the notebooks to DIR, never over your edits, and open JupyterLab."""
    from ringcheck import guide

    kept = guide.copy_notebooks(folder)
    print(f"The notebooks are in {folder}." + (f" Kept your {', '.join(kept)}." if kept else ""))
    if launch:
        guide.open_jupyterlab(folder, jupyter or [])


@app.command()
def check(
    hosts: Annotated[str | None, _option("LIST", "Hosts to reach by ssh, as a,b:8,gpu[01-04].")] = None,
    hostfile: Annotated[str | None, _option("FILE", "The same from a file of 'host slots=8' lines.")] = None,
    ssh_port: Annotated[int | None, _option("N", "The port of sshd on the hosts.")] = None,
    ssh_config: Annotated[str | None, _option("FILE", "An ssh config to use in place of yours.")] = None,
    python: Annotated[str | None, _option("PATH", "The job's Python on the nodes.")] = None,
    lab: Annotated[
        str | None, _option("SCENARIO", "Use lab hosts on this machine; 'list' shows the scenarios.")
    ] = None,
    nodes: Annotated[int | None, _option("N", "The number of lab hosts.")] = None,
    seed: Annotated[int | None, _option("N", "Vary the lab's names, subnets and faulty host.")] = None,
    steps: Annotated[
        str | None, _option("LIST", "Some of hosts,connectivity,interfaces,allreduce,training.")
    ] = None,
    env: Annotated[
        list[str] | None, _option("K=V", "Set a variable on every node, or with NODE:K=V on one.")
    ] = None,
    deadline: Annotated[
        float | None, _option("SECONDS", "How long one phase may take before it is a hang (30).")
    ] = None,
    save: Annotated[str | None, _option("RECORD", "Append the runs to this JSON record.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the verdict, as JSON.")] = False,
    backend: Annotated[
        str | None, _option("NAME", "cupy, torch or mpi. By default, the first that works.")
    ] = None,
    collective: Annotated[
        str | None, _option("NAME", "allreduce, all_gather, reduce_scatter, broadcast or alltoall.")
    ] = None,
    dtype: Annotated[str | None, _option("NAME", "float32, float16 or bfloat16, for the sweep.")] = None,
    command: Annotated[
        str | None,
        _option("LINE", "Last, run this once a GPU, with RANK, MASTER_ADDR and so on.", "--command"),
    ] = None,
    try_fixes: Annotated[
        bool, typer.Option("--try-fixes", help="Find the fewest settings that work, and prove them.")
    ] = False,
    export: Annotated[
        str | None,
        _option(
            "LAUNCHER",
            "Write fixes for mpirun, horovodrun, torchrun, sbatch, docker, kubernetes or nccl.conf.",
        ),
    ] = None,
    via: Annotated[
        str | None, _option("PREFIX", "In place of ssh, as in 'kubectl exec -i {host} --'.")
    ] = None,
) -> None:
    """Walk through the steps with no notebook. With no hosts, check this machine.

    Exit status: 0 nothing failed, 1 something failed, 2 bad usage or unreadable input.
    """
    if lab == "list":
        _list_scenarios(as_json)
    from ringcheck.checks.steps import in_order
    from ringcheck.cluster.where import locate
    from ringcheck.exporting import checked_launcher
    from ringcheck.session import open_private, options
    from ringcheck.session.measuring import DEFAULT_DEADLINE_S, checked_deadline_s
    from ringcheck.variables import Variables

    where = locate(
        hosts,
        hostfile=hostfile,
        ssh_port=ssh_port,
        ssh_config=ssh_config,
        python=python,
        lab=lab,
        nodes=nodes,
        seed=seed,
        via=via,
    )
    # All is checked before --save makes a file.
    variables = Variables.from_assignments(env or [])
    variables.check_nodes([node.name for node in where.nodes])
    launcher = export and checked_launcher(export)
    wanted = in_order(steps)
    deadline_s = checked_deadline_s(DEFAULT_DEADLINE_S if deadline is None else deadline)
    options.for_walk(backend, collective, dtype, command)
    with open_private(where, save) as session:
        summary = session.check(
            wanted,
            variables.as_dict(),
            deadline_s=deadline_s,
            backend=backend,
            collective=collective,
            dtype=dtype,
            command=command,
            try_fixes=try_fixes,
        )
    _print(summary, as_json, launcher)
    raise typer.Exit(EXIT_FAILED if summary.judgement.failed else 0)


@app.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE")],
    after: Annotated[str, typer.Argument(metavar="AFTER")],
    as_json: Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """Say what changed between two records: software, settings, interfaces and speed.

    Exit status: 0 no worse, 1 a new failure or a proved fall in speed, 2 unreadable input.
    """
    from ringcheck import session

    comparison = session.compare(before, after)
    print(json.dumps(comparison.to_json(), indent=2) if as_json else comparison)
    raise typer.Exit(EXIT_FAILED if comparison.judgement.failed else 0)


def _list_scenarios(as_json: bool) -> NoReturn:
    from ringcheck.lab.scenarios import descriptions

    lines = [f"{name:23}{text}" for name, text in descriptions().items()]
    print(json.dumps(descriptions(), indent=2) if as_json else "\n".join(lines))
    raise typer.Exit


def _print(summary: "Summary", as_json: bool, launcher: str | None) -> None:
    from ringcheck.views.text import one_line

    if as_json:
        print(
            json.dumps(
                summary.to_json() | ({"export": summary.export(launcher)} if launcher else {}), indent=2
            )
        )
    elif {outcome.task for run in summary.runs for outcome in run.outcomes} == {"engine"}:
        # No node was reached, so there is just the one thing to say.
        print(f"ringcheck: {one_line(summary.judgement)}", file=sys.stderr)
    else:
        print(summary.as_text(launcher or "shell"))


def _exit_saying(message: object, status: int) -> NoReturn:
    print("ringcheck:", " ".join(str(message).split()), file=sys.stderr)
    sys.exit(status)


def main() -> NoReturn:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # Cluster logins often have an ASCII locale.
    try:
        status = app(standalone_mode=False, prog_name="ringcheck")
    except typer.TyperException as error:
        _exit_saying(error.format_message(), EXIT_USAGE)
    except RingcheckError as error:
        _exit_saying(error, EXIT_USAGE)
    if status == EXIT_INTERRUPTED:
        _exit_saying("interrupted; the work on the nodes has ended", status)
    sys.exit(status or 0)

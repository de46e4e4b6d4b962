"""ringcheck check"""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ringcheck.cli import gate_files
from ringcheck.cli.common import ShowOutput, option
from ringcheck.cli.exits import EXIT_FAILED
from ringcheck.cli.where import Where, with_where_flags
from ringcheck.errors import RingcheckError

if TYPE_CHECKING:
    from ringcheck.views.results import Summary

# `ringcheck.cli.check` is public, so its parameters keep the positions that they were released with.
_RELEASED_ORDER = (
    *("hosts", "hostfile", "ssh_port", "ssh_config", "python", "lab", "nodes", "seed", "steps", "env"),
    *("deadline", "save", "as_json", "backend", "collective", "dtype", "command", "try_fixes", "export"),
    *("via", "mpirun", "salloc", "client", "engines", "share_gpus", "launch_test", "repeats"),
    *("show_output", "adopt", "drop", "slurm_job"),
)


@with_where_flags(_RELEASED_ORDER)
def check(
    where: Where,
    steps: Annotated[
        str | None, option("LIST", "Run only these steps, such as hosts,rdma. By default, all that apply.")
    ] = None,
    env: Annotated[
        list[str] | None, option("K=V", "Set a variable on every node. NODE:K=V sets it on one node.")
    ] = None,
    deadline: Annotated[
        float | None, option("SECONDS", "Report a hang when one phase takes longer than this (30).")
    ] = None,
    save: Annotated[
        str | None, option("RECORD", "Append the runs to this JSON record, or add a record to this folder.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the verdict, as JSON.")] = False,
    backend: Annotated[
        str | None, option("NAME", "cupy, torch or mpi. By default, the first that works.")
    ] = None,
    collective: Annotated[
        str | None, option("NAME", "allreduce, all_gather, reduce_scatter, broadcast or alltoall.")
    ] = None,
    dtype: Annotated[
        str | None, option("NAME", "float32, float16 or bfloat16, for the allreduce step.")
    ] = None,
    command: Annotated[
        str | None,
        option(
            "LINE",
            "After the steps, run this once per GPU, with RANK, MASTER_ADDR and so on set.",
            "--command",
        ),
    ] = None,
    try_fixes: Annotated[
        bool,
        typer.Option("--try-fixes", help="Find the fewest settings that fix a failure, and verify them."),
    ] = False,
    export: Annotated[
        str | None,
        option(
            "LAUNCHER",
            "Write fixes for mpirun, horovodrun, torchrun, sbatch, docker, kubernetes or nccl.conf.",
        ),
    ] = None,
    launch_test: Annotated[
        str | None, option("LINE", "Repeat this launch command on the first node, and count its failures.")
    ] = None,
    repeats: Annotated[int | None, option("N", "The number of launches in the launch test (10).")] = None,
    show_output: ShowOutput = False,
    adopt: Annotated[
        bool,
        typer.Option("--adopt", help="Give the fix that --try-fixes proves to later runs in the record."),
    ] = False,
    drop: Annotated[
        bool, typer.Option("--drop", help="First end the fix that the record has adopted.")
    ] = False,
    unset: Annotated[
        list[str] | None, option("NAME", "Unset a variable on every node. NODE:NAME unsets it on one node.")
    ] = None,
    path: Annotated[
        list[str] | None, option("PATH", "Compare this dataset, checkpoint or code on all nodes.", "--path")
    ] = None,
    require: Annotated[
        str | None, option("LIST", "Fail unless each of these is tested and passes: gpu, nccl, rdma.")
    ] = None,
    junit: Annotated[str | None, option("FILE", "Write the steps as JUnit XML.")] = None,
    prometheus: Annotated[str | None, option("FILE", "Write the result in Prometheus' text format.")] = None,
    export_exclude: Annotated[
        list[str] | None,
        option("FORMAT=FILE", "Write the nodes to leave out, for slurm, hostfile or kubernetes."),
    ] = None,
) -> None:
    """Run the steps without a notebook. With no hosts, check this Slurm allocation or machine.

    Exit status: 0 nothing failed, 1 something failed, 2 bad usage or unreadable input.
    """
    from ringcheck.cluster.cluster import early_daemon

    spec = where.resolve()
    with early_daemon(spec) as daemon:
        from ringcheck.analysis import requirements
        from ringcheck.env.export import checked_launcher
        from ringcheck.env.overrides import Variables
        from ringcheck.session import open_private, options
        from ringcheck.steps.registry import in_order
        from ringcheck.steps.shared.asking import DEFAULT_DEADLINE_S, checked_deadline_s

        # Every argument is checked before --save makes a file.
        variables = Variables.from_assignments(env or [], unset or [])
        if spec.nodes:
            variables.check_nodes(spec.names)
        launcher = export and checked_launcher(export)
        wanted = None if steps is None else in_order(steps)
        deadline_s = checked_deadline_s(DEFAULT_DEADLINE_S if deadline is None else deadline)
        options.for_walk(backend, collective, dtype, command, launch_test, repeats, path or ())
        required = () if require is None else requirements.checked(require)
        files = gate_files.planned(junit, prometheus, export_exclude or [])
        if adopt and not (try_fixes and save):
            raise RingcheckError(
                "--adopt needs --try-fixes to prove a fix, and --save for the record that keeps it"
            )
        if drop and not save:
            raise RingcheckError("--drop needs --save, to name the record that has adopted a fix")
        with open_private(spec, save, daemon=daemon) as session:
            if drop:
                session.drop()
            summary = session.check(
                wanted,
                variables.as_dict(),
                deadline_s=deadline_s,
                backend=backend,
                collective=collective,
                dtype=dtype,
                command=command,
                try_fixes=try_fixes,
                launch_test=launch_test,
                repeats=repeats,
                paths=path or (),
                require=required,
            )
            if adopt and any(finding.fix.verified for finding in summary.findings):
                session.adopt()
                print("ringcheck: the proved fix is adopted for later runs in this record", file=sys.stderr)
            if len(summary.runs) == 1 and wanted == ["hosts"] and not required:
                summary = session.result("hosts")  # With its table.
    _print(summary, as_json, launcher, show_output)
    gate_files.write(files, summary)
    raise typer.Exit(EXIT_FAILED if summary.judgement.failed else 0)


def _print(summary: "Summary", as_json: bool, launcher: str | None, show_output: bool) -> None:
    from ringcheck.cli import rank_output
    from ringcheck.views.render.text import one_line

    if as_json:
        data = summary.to_json()
        if launcher:
            data["export"] = summary.export(launcher)
        if show_output:
            data["output"] = rank_output.as_json(summary.runs)
        print(json.dumps(data, indent=2))
    elif {outcome.task for run in summary.runs for outcome in run.outcomes} == {"engine"} and not any(
        finding.id == "setup-failed" for finding in summary.findings
    ):
        # No node was reached, so one line says it all.
        print(f"ringcheck: {one_line(summary.judgement)}", file=sys.stderr)
    else:
        print(summary.as_text(launcher or "shell"))
        rank_output.show(summary.runs, show_output)

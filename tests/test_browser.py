import uuid

from playwright.sync_api import expect

import ringcheck
from jupyterlab_driver import command, open_jupyterlab, open_notebook, set_cell, wait_for_notebook
from support import hook_ranks, marked_processes, wait_until


def test_walk_rerun_and_interrupt_in_real_jupyterlab(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARK", mark := uuid.uuid4().hex)
    with open_jupyterlab(tmp_path, height=2600) as page:
        notebook = wait_for_notebook(page, "00-start.ipynb")
        command(page, "notebook:run-all-cells")
        expect(notebook.locator(".ringcheck-verdict")).to_contain_text("1 node ready")
        engines = marked_processes(mark, "engine")

        notebook = open_notebook(page, "03-allreduce.ipynb")
        command(page, "notebook:run-all-cells")
        expect(notebook.locator(".ringcheck-verdict")).to_contain_text("not NCCL")
        notebook.locator(".widget-textarea textarea").fill("NCCL_ALGO=Ring")
        notebook.get_by_role("button", name="Rerun").click()
        rerun = notebook.locator(".widget-html .ringcheck-result")
        expect(rerun).to_contain_text("Run 3, allreduce")
        expect(rerun.locator("img")).to_be_visible()
        assert marked_processes(mark, "engine") == engines

        hang = f"if rank == 1: os.mkdir({str(tmp_path / 'hung')!r}); time.sleep(600)"
        set_cell(page, 2, f"session.allreduce({hook_ranks(tmp_path / 'hook', hang)!r})")
        command(page, "notebook:run-all-cells")
        expect(notebook.locator(".ringcheck-progress")).to_contain_text("MPI init")
        wait_until((tmp_path / "hung").exists)
        command(page, "notebook:interrupt-kernel")
        expect(notebook).to_contain_text("run 4 keeps what was measured")
        assert not marked_processes(mark, "worker")
        assert marked_processes(mark, "engine") == engines

    (record,) = (tmp_path / "ringcheck-records").glob("2*.json")
    rerun = ringcheck.load(record).result(3)
    assert (rerun.status, rerun.run.env) == ("pass", {"NCCL_ALGO": "Ring"})
    assert [len(line.get_xdata()) for line in rerun.figure.axes[0].lines] == [8, 8]
    wait_until(lambda: not marked_processes(mark), 20)

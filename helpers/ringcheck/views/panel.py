"""Edit variables, press Rerun, and see the new curve over the old."""

import html
import threading
import traceback
from collections.abc import Callable

import ipywidgets

from ringcheck.errors import Interrupted, RingcheckError
from ringcheck.record import Env
from ringcheck.settings import format_lines, parse_lines
from ringcheck.views.progress import Progress, as_html, with_clock
from ringcheck.views.results import StepResult

Rerun = Callable[[Env, Progress, threading.Event], StepResult]


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A rerun works in a thread, so that the kernel stays free to hear Stop."""

    def __init__(self, step: str, env: Env, rerun: Rerun) -> None:
        self.step = step
        self.result: StepResult | None = None
        self._rerun = rerun
        self._cancel = threading.Event()
        self._worker: threading.Thread | None = None
        self.variables = ipywidgets.Textarea(
            value=format_lines(env),
            placeholder="# for example:\n# NCCL_DEBUG=INFO\n# unset http_proxy",
            rows=4,
            layout={"width": "min(100%, 640px)"},
        )
        self.rerun_button = ipywidgets.Button(description="Rerun", icon="refresh", button_style="primary")
        self.stop_button = ipywidgets.Button(description="Stop", icon="stop", disabled=True)
        self.message = ipywidgets.HTML()
        self.view = ipywidgets.HTML()
        self.view.add_class("jp-RenderedHTMLCommon")
        self.rerun_button.on_click(self._start)
        self.stop_button.on_click(lambda button: self._cancel.set())
        title = ipywidgets.Label(f"Variables for the next {step} run, on every node. One NAME=value a line:")
        buttons = ipywidgets.HBox([self.rerun_button, self.stop_button])
        super().__init__([title, self.variables, buttons, self.message, self.view])

    def wait(self) -> None:
        """Return when the rerun in progress, if any, has been shown."""
        if self._worker is not None:
            self._worker.join()

    def _start(self, button: object) -> None:
        if self.rerun_button.disabled:  # The second click of a double click.
            return
        self._cancel.clear()
        self._set_busy(True)
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def _work(self) -> None:
        try:
            progress = with_clock(lambda text: setattr(self.message, "value", as_html(text)))
            self.result = self._rerun(parse_lines(self.variables.value), progress, self._cancel)
            self.view.value, self.message.value = self.result._repr_html_(), ""
        except (RingcheckError, Interrupted) as error:
            self._complain(str(error))
        except Exception:
            # An error in a widget's thread is otherwise shown nowhere.
            self._complain(traceback.format_exc())
        finally:
            self._set_busy(False)

    def _complain(self, text: str) -> None:
        self.message.value = (
            f'<pre class="mathjax_ignore" style="white-space:pre-wrap">✗ {html.escape(text)}</pre>'
        )

    def _set_busy(self, busy: bool) -> None:
        self.rerun_button.disabled, self.stop_button.disabled = busy, not busy

    def __repr__(self) -> str:
        return f"Rerun panel for {self.step}: run this cell in JupyterLab to use it."

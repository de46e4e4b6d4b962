import ringcheck
from support import SAMPLES

HOSTILE = "<img src=x onerror=alert(1)>$\\\\frac{$\\u001b[2J"


def test_text_from_a_node_stays_text_in_every_view(tmp_path):
    text = (SAMPLES / "format-1-nccl-two-hosts.json").read_text()
    for word in ("node2", "eth0", "NCCL version"):
        text = text.replace(word, HOSTILE)
    (tmp_path / "r.json").write_text(text)
    session = ringcheck.load("r.json")
    for step in session.summary().steps:
        result = session.result(step)
        assert "&lt;img src=x" in result._repr_html_()
        assert "<img src=x" not in result._repr_html_()
        assert "\x1b" not in repr(result)

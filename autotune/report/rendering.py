"""Fills the template of a page, which carries its own data, scripts and styles."""

from pathlib import Path

from autotune.common import wording
from autotune.common.errors import extra
from autotune.report.drawing import duration

with extra("report"):
    import jinja2
    from plotly.offline import get_plotlyjs


def rendered(template: str, title: str, **values: object) -> str:
    """A page's HTML. The values are escaped, so users' names stay text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared = {"title": wording.printable(title), "wording": wording, "duration": duration, "plotly": get_plotlyjs()}
    return environment.get_template(template).render(shared | values)

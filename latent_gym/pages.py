"""Self-contained HTML pages."""

import base64
import io
from typing import TYPE_CHECKING, Any

import jinja2

from latent_gym.data.files import StrPath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("latent_gym"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: StrPath, template_name: str, **context: Any) -> None:
    """Fill a template of `latent_gym/templates`, escaping every value, and write it atomically."""
    page = _TEMPLATES.get_template(template_name).render(context)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def render_png(figure: "Figure") -> bytes:
    """The figure as a PNG file's content."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return png.getvalue()


def embed_png(png: bytes) -> str:
    """A data URI for an `<img src>`."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


def embed_figure(figure: "Figure") -> str:
    """The figure as a data URI for an `<img src>`."""
    return embed_png(render_png(figure))

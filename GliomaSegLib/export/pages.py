"""Self-contained HTML pages, rendered with autoescaping."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from ..core.display_text import INTENDED_USE
from ..core.volumes import format_volumes
from ..utils.generated_files import write_generated_file


def write_page(template_name: str, path: Path, *, overwrite: bool = False, **context: Any) -> None:
    """Render a template to `path`. Unless `overwrite` is set, replace only a page that GliomaSeg generated."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    page = environment.get_template(template_name).render(
        intended_use=INTENDED_USE, format_volumes=format_volumes, **context
    )
    write_generated_file(path, page.encode(errors="replace"), overwrite=overwrite)

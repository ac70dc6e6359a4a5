"""Make the rendered site stand on its own: no script from another host, and notebooks to download."""

import re
import shutil
from pathlib import Path

import plotly.offline
from site_pages import DOWNLOADS

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_docs"
# Quarto adds RequireJS and jQuery from a CDN to any page with an HTML output. None of ours uses them.
UNUSED_SCRIPTS = re.compile(
    r"""<script src="https://[^"]*/(require|jquery)[^>]*></script>|<script[^>]*>define\('jquery'.*?</script>"""
)

if __name__ == "__main__":
    for page in SITE.rglob("*.html"):
        page.write_text(UNUSED_SCRIPTS.sub("", page.read_text("utf-8")), "utf-8")
    (SITE / "plotly.min.js").write_text(plotly.offline.get_plotlyjs(), "utf-8")
    (SITE / "downloads").mkdir(exist_ok=True)
    for folder in DOWNLOADS:
        for notebook in (ROOT / "nbs" / folder).glob("*.ipynb"):
            shutil.copy(notebook, SITE / "downloads")

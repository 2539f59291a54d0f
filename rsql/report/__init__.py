"""Results as pages to hand on. Each is one file with no script, and users' text stays text."""

from rsql.errors import missing_extra

try:
    import jinja2  # noqa: F401
except ImportError as error:
    raise missing_extra("report", "An HTML page") from error

"""Widgets that need no kernel: ipywidgets controls, tied in the browser to a view that carries its own data.

`observe` and `interact` call Python, so on a published page they would do nothing. `jslink` does not.
"""

from parl_lite.support.errors import missing_extra

try:
    import anywidget  # noqa: F401
except ModuleNotFoundError as error:
    raise missing_extra("the widgets need", error, "widgets") from None

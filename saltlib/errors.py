"""The one error type for bad input."""


class SaltError(ValueError):
    """An error that the user can correct. Commands print it as one line."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that Jupyter shows instead of a traceback."""
        return [" ".join(str(self).split())]

"""The one way in which a scenario fails."""


class BenchmarkError(Exception):
    """A program failed or a table came out wrong, so the scenario's figures mean nothing."""

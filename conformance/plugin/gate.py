"""What changes in a test run that the mutation engine has started."""

GATE_VARIABLE = "KERNELBITE_GATE"
_PROFILE = "kernelbite-gate"


def use_gate_profile() -> None:
    """Make Hypothesis repeat itself, in users' own tests too: a verdict must not hang on a draw or on a clock."""
    from hypothesis import settings

    settings.register_profile(_PROFILE, settings.default, derandomize=True, database=None, deadline=None)
    settings.load_profile(_PROFILE)

"""From observations to paths and segments."""

"""The commands. Only this package reads flags."""

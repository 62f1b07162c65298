"""Decides what to run: settings, hardware, models and the plan."""

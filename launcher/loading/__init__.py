"""From settings to a loaded engine: probe, try, plan, and explain or recover from failure."""

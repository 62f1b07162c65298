"""From settings to loaded models: plan, load, audit and recover."""

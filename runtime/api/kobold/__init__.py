"""KoboldAI's and KoboldCpp's own routes."""

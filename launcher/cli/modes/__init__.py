"""The ways of running a model that KoboldCpp's flags choose between."""

"""Pure decisions: settings, a model and a machine in, a plan out."""

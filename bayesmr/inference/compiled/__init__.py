"""The compiled route: a model's log density as cached machine code, and NUTS on it."""

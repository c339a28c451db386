"""Integrators for small models whose posteriors may have several modes. They share one survey of those modes."""

"""A model as data, which the compiler and the samplers both build on."""

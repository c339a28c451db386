"""The only caller of samplers and optimisers; diagnostics; results, saved and loaded."""

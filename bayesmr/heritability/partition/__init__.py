"""`PartitionModel`: one trait and several GRMs."""

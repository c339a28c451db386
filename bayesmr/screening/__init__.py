"""Many small fits: run on all cores or a cluster, resumed after a stop, and gathered in one table."""

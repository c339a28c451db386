"""`MRModel`: one study, one exposure (Burgess 2013, eq. 3)."""

"""`MultiStudyModel`: the meta-analysis of several studies (Burgess 2013, eq. 6)."""

"""`AnimalModel`: one trait and one GRM (Lee 2011, eq. 9)."""

"""Who is in a sample: its axes of ancestry, its close relatives, and whether relatedness is its design."""

"""Models as a PyMC user would write them. Importing any of it imports PyMC."""

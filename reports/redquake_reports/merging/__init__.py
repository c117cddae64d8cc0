"""Results of several runs, or of several processes, in one report."""

"""What is tested: the catalogue, workloads, recipes, and scenarios over a user's code."""

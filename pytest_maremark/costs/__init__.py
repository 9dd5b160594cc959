"""What the project's code costs. Each metric is one file, and `every.py` lists them."""

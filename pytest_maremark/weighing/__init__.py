"""The means by which a test's calls into the project are weighed. `costs/` has the metrics that use them."""

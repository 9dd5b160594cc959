"""What is spec, its hashes, and laying it over another tree."""

"""Put on PYTHONPATH, so that every Python subprocess imports the tree under test."""

"""A folder for each kind of check, which runs it on both trees, judges it and explains it."""

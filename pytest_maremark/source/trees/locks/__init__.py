"""The files that say which distributions a tree needs, in which version, and from where."""

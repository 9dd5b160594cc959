"""The part of the search of costs that runs inside the project's processes. It imports little, and no controller."""

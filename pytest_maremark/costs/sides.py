"""The index of each side in anything that holds one value for the parent and one for the patch."""

PARENT = 0
PATCH = 1
BOTH_SIDES = (PARENT, PATCH)

"""The gate's run. `compare.py` lists its stages; none of them imports pytest."""

"""One file for each way of finding leads. `every.py` lists them, and `../leads.py` says what a metric must do."""

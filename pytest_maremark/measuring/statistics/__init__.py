"""Pure functions from records to intervals, verdicts and decisions. Nothing here reads a clock or a file.

The way from observations to a verdict:

1. `comparisons.py` says which times are compared with which, and `error_rates.py` gives each comparison its share of
   the suite's error rate.
2. `samples.py` pairs the observations by block, and `ratios.py` reduces the pairs to log ratios.
3. `intervals.py` puts a confidence interval around them, and `verdicts.py` holds that against the margin.

`stopping.py` takes that way at each checkpoint, to tell whether a benchmark needs more fresh processes. `forecasts.py`
estimates how long the open benchmarks will still take.

The other files each answer one further question:

- `first_calls.py`: did the first call of a process become slower?
- `separate_runs.py`: what can be said of two runs whose times are not paired?
- `values.py` and `peaks.py`: did a cost other than time rise?
- `causes.py`: which change moved a time?
- `crossover.py`: at which scale does one implementation overtake another?
- `tuning.py`: which gain of a tuning is confirmed?
- `signs.py`: could a count of wins and losses be chance?
"""

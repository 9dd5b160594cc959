"""The `maremark` command, and the outputs that it shares with the pytest plugin.

`main.py` parses the command line, holds the short subcommands, and turns errors into exit codes. The longer ones are
in `replay.py` and `signing.py`.

`report/` makes the text of every output, and has no effects. The rest of this folder sends such text to its place, for
the command and the plugin alike: `decisions.py` prints a decision and writes its files, `reports.py` writes a report,
and `annotations.py` marks findings in a GitHub pull request.
"""

"""Records, decisions and histories as text and pictures. Every function here is pure; `cli/` writes what they return.

A record becomes a `Document`, which is the JSON report, and from which the other reports are made:

    results.py, correctness.py, flames.py   work out times, comparisons, failures and profiles
    plots.py, sample_plots.py               say what each plot shows, as numbers
    document.py                             puts all of that together
    markdown.py, page.py, sheet.py          render the document as a comment, as an HTML page, and as one SVG picture

These files choose the words, so that every output says a thing in the same way:

    overview.py, findings.py, costs.py      for a decision; `verdict.py` prints it, and `junit.py` makes XML of it
    page_findings.py                        for the page's list of findings, and the links to it
    folding.py                              for many findings that are alike
    differences.py                          for what behaves differently, and for the lines that no test runs
    terminal.py, tunings.py                 for the results of a run without a decision
    history.py                              for a history; `history_page.py` makes a page of it
    units.py, wording.py, columns.py        for numbers, for ids and lists, and for tables

`drawing/` turns a plot into SVG, and `templates.py` fills the templates in `assets/`. Both bring Matplotlib, so only
the two pages and the SVG picture import them.

`untimed.py` says why a run timed nothing, and `reasons_page.py` generates the manual's table of reasons.
"""

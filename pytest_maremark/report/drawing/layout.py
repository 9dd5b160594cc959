"""The sizes that several kinds of plot share, all in CSS pixels."""

# The width of every plot but the forest. Three such plots fit side by side.
PLOT_WIDTH = 340
# The forest plot spans a whole row of the others.
FOREST_WIDTH = 3 * PLOT_WIDTH

# The room to the left of a plot's area, for the labels of its y axis.
LEFT_MARGIN = 62
# The room to the right of it, and above it.
RIGHT_MARGIN = 12
TOP_MARGIN = 8
# The room below it for the labels of its x axis, where that axis has no title.
X_LABELS_HEIGHT = 22

# Lines of text lie this far apart.
LINE_HEIGHT = 17
# The middle of a first line of text lies this far below the top of its canvas.
FIRST_LINE_MIDDLE = 8

# An outlier has this marker and size in every plot, so that the page can explain it once.
OUTLIER_MARKER = "x"
OUTLIER_SIZE = 5
# The size of a marker that is one of a crowd.
DOT_SIZE = 3.5

"""The plots of a report. Whatever a colour says, a marker, a dash or a printed number says too.

Each function that draws a section's figure takes the same three arguments, whether or not it needs all, so that
`bench.report.drawing` can call them all alike.
"""

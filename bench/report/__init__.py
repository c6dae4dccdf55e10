"""The page, its figures, Markdown and LaTeX, and the folder that holds them. It needs only the tables."""

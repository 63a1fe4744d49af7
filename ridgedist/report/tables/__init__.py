"""Tables: their layout, and rendering them as text, Markdown, LaTeX, CSV or HTML."""

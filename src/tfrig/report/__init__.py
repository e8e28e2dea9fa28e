"""One report, rendered for the terminal, JSON, JUnit, Markdown and HTML."""

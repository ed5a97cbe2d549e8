"""The HTML pages. Each is one file, with its styles and pictures inside."""

"""Write a scope as a folder of Markdown files."""

"""Knowledge derived from the journal: answers, upkeep and Markdown files."""

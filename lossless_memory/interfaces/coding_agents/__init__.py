"""Memory for Claude Code, Codex and Gemini CLI: setting them up, and answering their hooks."""

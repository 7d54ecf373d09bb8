"""What work on a project has taught: the rules, decisions and findings in its sessions."""

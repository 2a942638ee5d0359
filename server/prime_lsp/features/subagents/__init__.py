"""Starting subagents, messages between relatives, reports to a parent, and worktrees."""

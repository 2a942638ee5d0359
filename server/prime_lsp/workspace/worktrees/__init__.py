"""Isolated subagents' git worktrees, and merging them."""

"""The core of an agent: its loop, turn, inbox, rights and family. It imports no feature."""

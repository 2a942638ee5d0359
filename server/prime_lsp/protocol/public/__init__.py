"""Commands and events that clients see. An API boundary: what the manual shows keeps working."""

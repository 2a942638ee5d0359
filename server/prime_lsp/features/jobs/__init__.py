"""Commands that run beside the conversation, such as servers, watchers and training runs."""

"""Chats: messages and tools into a prompt, and a reply into text, reasoning and tool calls."""

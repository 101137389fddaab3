"""Format a chat conversation as one text."""

_ROLE_KEYS = ("role", "from", "speaker")
_CONTENT_KEYS = ("content", "value", "text", "parts")
_TOOL_CALL_KEYS = ("tool_calls", "function_call")
_RECORD_KEYS = ("id", "url")


def format_messages(messages: list[object]) -> str | None:
    """Join OpenAI, Gemini or ShareGPT `messages` as `role: content` paragraphs. Return None for any other list."""
    paragraphs = []
    for message in messages:
        if not isinstance(message, dict):
            return None
        role = next(filter(None, map(message.get, _ROLE_KEYS)), None)
        if not role and any(message.get(key) is not None for key in _RECORD_KEYS):
            return None
        if message.keys().isdisjoint((*_CONTENT_KEYS, *_TOOL_CALL_KEYS)):
            return None
        content = next(filter(None, (_get_text(message.get(key)) for key in _CONTENT_KEYS)), "")
        if content.strip():
            paragraphs.append(f"{role}: {content}" if role else content)
    return "\n\n".join(paragraphs)


def _get_text(content: object) -> str:
    """`content` is a string, a number, a part or a list of parts. Images and tool calls have no text."""
    match content:
        case str() | int() | float():
            return str(content)
        case list():
            return "\n".join(filter(None, map(_get_text, content)))
        case dict():
            return _get_text(content.get("text") or content.get("parts"))
    return ""

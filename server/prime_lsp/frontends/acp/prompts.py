"""An ACP prompt as ours."""

from collections.abc import Sequence
from urllib.parse import urldefrag

from acp import schema
from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.chat import ChatParams
from prime_lsp.protocol.public.editor import AttachedText, PromptContext
from prime_lsp.protocol.stored.log import new_entry_id
from prime_lsp.protocol.stored.messages import Image
from prime_lsp.text.uris import path_of


def chat_from(session_id: str, blocks: Sequence[object]) -> ChatParams:
    """A resource is attached, and its name takes its place in the sentence."""
    text, context = "", PromptContext()
    for block in blocks:
        words = _take(block, context)
        apart = not (text and words) or text[-1].isspace() or words[0].isspace()
        text += words if apart else f" {words}"
    return ChatParams(session_id=session_id, text=text, context=context, message_id=new_entry_id())


def _take(block: object, context: PromptContext) -> str:
    if isinstance(block, schema.EmbeddedResourceContentBlock):
        block = block.resource
    match block:
        case schema.TextContentBlock():
            return block.text
        case schema.ImageContentBlock():
            context.images.append(Image(data=block.data, mime_type=block.mime_type))
            return ""
        case schema.BlobResourceContents(mime_type=str(kind)) if kind.startswith("image/"):
            context.images.append(Image(data=block.blob, mime_type=kind))
        case schema.TextResourceContents():
            context.texts.append(AttachedText(name=_name(block.uri), text=block.text))
        case schema.ResourceContentBlock():
            context.files.append(block.uri)
        case _:
            raise PrimeError("A prompt can carry text, files and pictures; remove the rest.")
    return _name(block.uri)


def _name(uri: str) -> str:
    """A file's fragment names the selected lines."""
    if (path := path_of(uri)) is None:
        return uri
    fragment = urldefrag(uri).fragment
    return f"{path}#{fragment}" if fragment else str(path)

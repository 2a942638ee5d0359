"""The whole log as the tree that a user picks from."""

import re
from collections import defaultdict

from prime_lsp.protocol.errors import PrimeError
from prime_lsp.protocol.public.events import Entry
from prime_lsp.protocol.public.tree import Tree, TreeNode
from prime_lsp.protocol.stored.log import Custom, Label, LogEntry
from prime_lsp.sessions.log import SessionLog
from prime_lsp.sessions.transcript import headline, shown

_SHORTEST_PREFIX = 4
_RULES = re.compile(r"^[-=_*.\s]*\n")
_HEADING = re.compile(r"^#+ .*\n")


def tree_of(log: SessionLog) -> Tree:
    nearest: dict[str | None, TreeNode | None] = {None: None}
    """For each entry, the node that it is or else the nearest above it."""
    children: defaultdict[str | None, list[TreeNode]] = defaultdict(list)
    labels: dict[str, str | None] = {}
    for entry in log.entries:
        if entry.id in nearest:
            continue
        node = nearest[entry.parent_id]
        if item := _item(log, entry):
            node = TreeNode(
                id=entry.id,
                parent_id=node.id if node else None,
                kind=item.kind,
                preview=_preview(item),
                timestamp=entry.timestamp,
                active=False,
                indent=0,
            )
            children[node.parent_id].append(node)
        elif isinstance(entry, Label):
            labels[entry.target_id] = entry.label and headline(entry.label)
        nearest[entry.id] = node

    leaf = node = nearest[log.leaf_id]
    while node:
        node.active = True
        node = nearest[node.parent_id]

    nodes: list[TreeNode] = []
    pending = children[None][::-1]
    while pending:
        node = pending.pop()
        parent = nearest[node.parent_id]
        node.indent = (parent.indent if parent else 0) + (len(children[node.parent_id]) > 1)
        node.label = labels.get(node.id)
        nodes.append(node)
        pending += reversed(children.get(node.id, []))
    return Tree(leaf_id=leaf.id if leaf else None, nodes=nodes)


def node_at(log: SessionLog, entry_id: str | None) -> LogEntry | None:
    """That entry, or for bookkeeping the nearest above it that the tree shows."""
    return next((entry for entry in log.ancestry(entry_id) if _item(log, entry)), None)


def labels_of(log: SessionLog) -> dict[str, str]:
    """By the id of the entry labelled, across all branches, the one given last at the end."""
    latest: dict[str, str | None] = {}
    for entry in log.every(Label):
        latest.pop(entry.target_id, None)
        latest[entry.target_id] = entry.label
    return {target: label for target, label in latest.items() if label and target in log.by_id}


def find(log: SessionLog, reference: str) -> LogEntry:
    """By its id, its label, or the start of its id. A label means the entry last given it."""
    if reference in log.by_id:
        return log.by_id[reference]
    wanted = reference.strip().casefold()
    matches = [target for target, label in labels_of(log).items() if label.casefold() == wanted]
    if matches:
        return log.by_id[matches[-1]]
    if len(wanted) >= _SHORTEST_PREFIX:
        matches = [known for known in log.by_id if known.startswith(wanted)]
    if len(matches) == 1:
        return log.by_id[matches[0]]
    problem = f"{len(matches)} entries match" if matches else "This session has no entry"
    raise PrimeError(f"{problem} {headline(reference)}; take an id from /tree.")


def _item(log: SessionLog, entry: LogEntry) -> Entry | None:
    return None if isinstance(entry, Custom) else shown(entry, log.ancestry(entry.parent_id))


def _preview(item: Entry) -> str:
    if item.kind == "toolResult":
        output = headline(_RULES.sub("", item.text, 1))
        return f"{item.title} → {output}" if output else item.title
    text = item.text or item.thinking or ", ".join(item.attachments)
    text = headline(_HEADING.sub("", text, 1) if item.title else text)
    return f"{item.title}: {text}" if item.title else text

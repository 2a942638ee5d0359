"""A tree of agents that is at work before an editor opens."""

from support.model import Hold, cell
from support.waiting import wait_for


def start_asking_grandchild(prime, model, **params):
    """`Lead.` and its child `api` wait for `docs`, which needs approval. Gives its next reply."""
    model.script(cell("await rlm('Build it', name='api')"), "Delegated.", when="Lead.")
    model.script(cell("await rlm('Describe it', name='docs')"), "Passed on.", when="Build it")
    model.script(cell("described = 1"), held := Hold("Described."), when="Describe it")
    model.respond("Noted.")
    client = prime.client

    def approve_and_get_child(session):
        approval = wait_for(lambda: client.agent(session)["approval"], "the request")
        client("prime.approve", sessionId=session, approvalId=approval["id"], decision="once")
        wait_for(lambda: client.agent(session)["waiting"], "the end of its turn")
        return client("prime.agents", parentId=session)["agents"][0]["sessionId"]

    root = client.chat("Lead.", permissions="ask", **params)
    grandchild = approve_and_get_child(approve_and_get_child(root))
    wait_for(lambda: client.agent(grandchild)["approval"], "the grandchild's request")
    return held

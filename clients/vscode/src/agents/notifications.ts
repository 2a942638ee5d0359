import * as vscode from "vscode";
import type { Conversation } from "../chat/conversation";
import type { ChatView } from "../chat/view";
import { isBusy } from "../format";
import { inert } from "../inert";
import type { AgentInfo } from "../protocol";
import { background, execute, own } from "../registry";
import type { AgentStore } from "./store";

const ENDINGS = { done: "has finished", error: "has failed", limit: "has reached a limit" };

async function notify(agent: AgentInfo, news: string, urgent: boolean): Promise<void> {
  const message = `${inert(agent.name)} ${news}.`;
  const chosen = urgent
    ? await vscode.window.showWarningMessage(message, "Open")
    : await vscode.window.showInformationMessage(message, "Open");
  if (chosen) await execute("openAgent", agent.sessionId);
}

/** Say when an agent that is out of sight needs the user, or when a whole session has finished. */
export function watchAgents(agents: AgentStore, conversation: Conversation, chat: ChatView): void {
  own(
    agents.onTransition(async ({ before, after }) => {
      const wanted = vscode.workspace.getConfiguration("prime").get<boolean>("notifications");
      if (!wanted || !agents.isOurs(after)) return;
      // A quick first turn can end before this window has been told which session it made.
      await conversation.settled();

      if (after.approval && after.approval.id !== before?.approval?.id) {
        // A chat shows the requests of its descendants too.
        const inSight = [after, ...agents.ancestors(after)].some((each) =>
          chat.shows(each.sessionId),
        );
        if (!inSight) background(notify(after, "needs your approval", true));
      }

      const ended = isBusy(before) && !isBusy(after);
      if (!ended || after.parentId || chat.shows(after.sessionId)) return;
      const { outcome } = after;
      if (outcome && outcome !== "aborted" && (!after.runningBelow || outcome !== "done")) {
        background(notify(after, ENDINGS[outcome], outcome !== "done"));
      }
    }),
  );
}

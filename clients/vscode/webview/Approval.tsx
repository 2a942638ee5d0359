import { useState } from "preact/hooks";
import type { Frame } from "../src/chat/messages";
import type { ApproveParams } from "../src/protocol";
import { Icon } from "./controls";
import { ask } from "./host";
import { CellCode } from "./Markdown";
import { attempt, focusRequests, sessionId } from "./state";

/** Characters that draw nothing, or reorder the line, could hide what is being approved. */
function spelledOut(code: string): string {
  return code.replace(
    /\p{Cf}/gu,
    (char) => `<U+${(char.codePointAt(0) ?? 0).toString(16).toUpperCase()}>`,
  );
}

export function Approval({ request }: { request: Frame["approvals"][number] }) {
  const [reason, setReason] = useState("");
  const decide = (decision: ApproveParams["decision"]) => {
    const params = { sessionId: request.sessionId, approvalId: request.id, decision };
    attempt(ask("approve", { ...params, reason: reason.trim() || null }));
    focusRequests.value++;
  };
  const who = request.sessionId === sessionId.value ? "The agent" : request.name;
  const isCell = request.kind === "cell";
  return (
    <section class="card approval" aria-label="Approval request">
      <h2>
        <Icon name="shield" tone="warning" />
        <span class="clip">
          {who} asks {isCell ? "to run this cell" : "for access"}
        </span>
      </h2>
      {isCell ? (
        <CellCode code={spelledOut(request.code)} />
      ) : (
        <p class="request">{spelledOut(request.code)}</p>
      )}
      <div class="buttons">
        <button class="primary" onClick={() => decide("once")}>
          {isCell ? "Run" : "Allow Once"}
        </button>
        <button
          class="secondary"
          title={`Do not ask again ${isCell ? "until this turn ends" : "in this project"}`}
          onClick={() => decide(isCell ? "turn" : "always")}
        >
          {isCell ? "Allow This Turn" : "Always for This Project"}
        </button>
        <button class="secondary" onClick={() => decide("refuse")}>
          Refuse
        </button>
      </div>
      <input
        aria-label="Refuse with a reason"
        placeholder="Or say what to do instead"
        value={reason}
        onInput={(event) => setReason(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter" && !event.isComposing && reason.trim()) decide("refuse");
        }}
      />
    </section>
  );
}

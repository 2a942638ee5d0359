import * as vscode from "vscode";
import type { AgentStore } from "./agents/store";
import { count } from "./format";
import { own } from "./registry";
import type { Review } from "./review/store";
import type { Setup } from "./server/setup";

export function showStatusBarItem(setup: Setup, agents: AgentStore, review: Review): void {
  const item = own(vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right));
  item.name = "Prime";

  const show = (icon: string, text: string, action = "focusChat", ...args: unknown[]) => {
    const label = text ? `Prime: ${text}` : "Prime";
    item.text = `$(${icon}) ${label}`;
    item.accessibilityInformation = { label, role: "button" };
    item.command = { title: label, command: `primeLsp.${action}`, arguments: args };
  };

  const update = () => {
    const roots = agents.ourRoots();
    const running = roots.reduce(
      (sum, root) => sum + root.runningBelow + Number(root.state === "running"),
      0,
    );
    const waiting = roots.find((root) => root.needsUser);
    item.tooltip = setup.problem?.text;
    item.backgroundColor = waiting && new vscode.ThemeColor("statusBarItem.warningBackground");
    if (waiting) show("bell-dot", "needs approval", "openAgent", waiting.sessionId);
    else if (running) show("loading~spin", `${running} running`);
    else if (setup.problem) show("warning", "needs setup");
    else if (review.count) {
      show("diff", `${count(review.count, "file")} to review`, "changes.focus");
    } else show("sparkle", "");
  };

  own(setup.onChange(update));
  own(agents.onChange(update));
  own(review.onChange(update));
  update();
  item.show();
}

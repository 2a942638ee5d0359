// A session's jobs: picking one, its output as a read-only document, and stopping it.
import * as vscode from "vscode";
import type { Conversation } from "../chat/conversation";
import { ago } from "../format";
import { inert } from "../inert";
import type { JobInfo } from "../protocol";
import { command, execute, messageOf, own, tell } from "../registry";
import type { Server } from "../server/connection";

const SCHEME = "prime-job";
const REFRESH_MS = 1000;
const STOP = { iconPath: new vscode.ThemeIcon("debug-stop"), tooltip: "Stop Job" };

function standing({ state, exitCode }: JobInfo): { icon: string; text: string } {
  if (state === "running") return { icon: "play-circle", text: state };
  if (state === "exited")
    return { icon: exitCode ? "error" : "pass", text: `exited with status ${exitCode}` };
  return { icon: "circle-slash", text: state === "lost" ? "ended with prime-lsp" : state };
}

function uriOf({ sessionId, id, name }: JobInfo): vscode.Uri {
  const query = new URLSearchParams({ sessionId, job: id }).toString();
  return vscode.Uri.from({ scheme: SCHEME, path: `/${name.replaceAll("/", " ")}.log`, query });
}

function paramsOf(uri: vscode.Uri): { sessionId: string; job: string } {
  const query = new URLSearchParams(uri.query);
  return { sessionId: query.get("sessionId") ?? "", job: query.get("job") ?? "" };
}

/** The job that the user accepts. The button on a running job's row stops it instead. */
async function pick(title: string, jobs: JobInfo[], ifNone: string): Promise<JobInfo | undefined> {
  if (!jobs.length) {
    tell({ reply: ifNone });
    return undefined;
  }
  const picker = vscode.window.createQuickPick<vscode.QuickPickItem & { job: JobInfo }>();
  picker.title = title;
  picker.matchOnDetail = true;
  picker.items = jobs.map((job) => ({
    label: inert(job.name),
    description: `${standing(job).text} · started ${ago(job.startedAt)}`,
    detail: inert(job.command.replace(/\s+/g, " ")),
    iconPath: new vscode.ThemeIcon(standing(job).icon),
    buttons: job.state === "running" ? [STOP] : [],
    job,
  }));
  return new Promise((resolve) => {
    picker.onDidAccept(() => {
      resolve(picker.selectedItems[0]?.job);
      picker.hide();
    });
    picker.onDidTriggerItemButton(({ item }) => {
      picker.hide();
      void execute("stopJob", uriOf(item.job));
    });
    picker.onDidHide(() => {
      resolve(undefined);
      picker.dispose();
    });
    picker.show();
  });
}

/** The output of a running job is read again while it is in sight. */
function provideOutput(server: Server): void {
  const changes = own(new vscode.EventEmitter<vscode.Uri>());
  const unfinished = new Set<string>();
  const provideTextDocumentContent = async (uri: vscode.Uri) => {
    unfinished.delete(uri.query);
    try {
      const { job, text } = await server.call("prime.jobs.output", paramsOf(uri));
      if (job.state !== "running")
        return `${text.replace(/(?<=[^\n])$/, "\n")}[${job.name}: ${standing(job).text}]\n`;
      unfinished.add(uri.query);
      return text;
    } catch (error) {
      if (!server.running) unfinished.add(uri.query);
      return `[${messageOf(error)}]\n`;
    }
  };
  const provider = { onDidChange: changes.event, provideTextDocumentContent };
  own(vscode.workspace.registerTextDocumentContentProvider(SCHEME, provider));
  const timer = setInterval(() => {
    for (const { document } of vscode.window.visibleTextEditors) {
      const { uri } = document;
      if (uri.scheme === SCHEME && unfinished.has(uri.query)) changes.fire(uri);
    }
  }, REFRESH_MS);
  own({ dispose: () => clearInterval(timer) });
}

export function registerJobs(server: Server, conversation: Conversation): void {
  provideOutput(server);

  // From a row of the Agents view, or else for the session on show.
  const list = async (row: unknown) => {
    const sessionId = typeof row === "string" ? row : conversation.requireSession();
    return (await server.call("prime.jobs", { sessionId })).jobs;
  };

  command("jobs", async (row?: unknown) => {
    const jobs = await list(row);
    const job = await pick("Jobs", jobs, "This session has no jobs.");
    if (!job) return;
    const document = await vscode.workspace.openTextDocument(uriOf(job));
    const end = document.lineAt(document.lineCount - 1).range;
    await vscode.window.showTextDocument(document, { selection: end });
  });

  command("stopJob", async (output?: unknown) => {
    let uri = output instanceof vscode.Uri && output.scheme === SCHEME ? output : undefined;
    if (!uri) {
      const running = (await list(undefined)).filter(({ state }) => state === "running");
      const job = await pick("Stop Job", running, "No job is running.");
      if (!job) return;
      uri = uriOf(job);
    }
    tell(await server.call("prime.jobs.stop", paramsOf(uri)));
  });
}

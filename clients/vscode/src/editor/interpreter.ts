// The Python interpreter that the user has chosen in this window.
import { statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as vscode from "vscode";
import { log, messageOf } from "../registry";
import { asOpened } from "./paths";

/** What we use of the Python extension's exports. */
interface PythonApi {
  environments: { getActiveEnvironmentPath(resource: vscode.Uri): { path: string } };
}

function expand(path: string, folder: string): string {
  const variables = new Map([
    ["workspaceFolder", folder],
    ["userHome", homedir()],
    ...(vscode.workspace.workspaceFolders ?? []).map(
      ({ name, uri }) => [`workspaceFolder:${name}`, uri.fsPath] as const,
    ),
    ...Object.entries(process.env).map(([name, value]) => [`env:${name}`, value ?? ""] as const),
  ]);
  return path
    .replace(/^~(?=\/|$)/, homedir)
    .replace(/\$\{([^}]+)\}/g, (whole, name: string) => variables.get(name) ?? whole);
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** An interpreter or its environment's folder. A bare name, such as the default, is no choice. */
function interpreterAt(named: unknown, folder: string): string | undefined {
  if (typeof named !== "string" || !named || named.includes("\0")) return undefined;
  const expanded = expand(named, folder);
  const path = resolve(folder, expanded);
  if (expanded.includes("${")) return undefined;
  if (!isFolder(path)) return expanded.includes("/") ? path : undefined;
  return /^python[\d.]*$/.test(expanded) ? undefined : join(path, "bin", "python");
}

/**
 * For the `python` of a prompt: a path, "" for none, or undefined to leave the session's as it is.
 * It waits for nothing, so the Python extension counts only once it is active.
 */
export function chosenInterpreter(cwd: string | undefined): string | undefined {
  if (!cwd) return undefined;
  const place = asOpened(cwd);
  const workspace = vscode.workspace.getWorkspaceFolder(place);
  // This window's choice says nothing of another project, or of a subagent's worktree.
  if (!workspace && vscode.workspace.workspaceFolders?.length) return undefined;
  const folder = (workspace?.uri ?? place).fsPath;
  const python = vscode.extensions.getExtension<PythonApi>("ms-python.python");
  let isKnown = !python;
  if (python?.isActive) {
    try {
      const { path } = python.exports.environments.getActiveEnvironmentPath(place);
      const active = interpreterAt(path, folder);
      if (active) return active;
      isKnown = true;
    } catch (error) {
      log.warn(`The Python extension gave no interpreter: ${messageOf(error)}`);
    }
  }
  const setting = vscode.workspace.getConfiguration("python", place).get("defaultInterpreterPath");
  return interpreterAt(setting, folder) ?? (isKnown ? "" : undefined);
}

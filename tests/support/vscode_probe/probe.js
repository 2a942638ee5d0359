// Runs each function that a test posts, with `vscode` and `log` in scope, and answers with its
// result. It is also the formatter of Python files, by way of ruff.
const { execFile } = require("node:child_process");
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { promisify } = require("node:util");
const vscode = require("vscode");

async function provideDocumentFormattingEdits(document) {
  const text = document.getText();
  const formatting = promisify(execFile)(process.env.PROBE_RUFF, ["format", "--isolated", "-"]);
  formatting.child.stdin.end(text);
  const whole = new vscode.Range(document.positionAt(0), document.positionAt(text.length));
  return [vscode.TextEdit.replace(whole, (await formatting).stdout)];
}

exports.activate = () => {
  const log = vscode.window.createOutputChannel("Probe", { log: true });
  vscode.languages.registerDocumentFormattingEditProvider("python", {
    provideDocumentFormattingEdits,
  });
  createServer(async (request, response) => {
    try {
      const { source, args } = await json(request);
      const value = await new Function("vscode", "log", `return ${source}`)(vscode, log)(...args);
      response.end(JSON.stringify({ value }));
    } catch (error) {
      response.end(JSON.stringify({ error: String(error) }));
    }
  }).listen(`${process.env.PROBE_SOCKETS}/${process.pid}`);
};

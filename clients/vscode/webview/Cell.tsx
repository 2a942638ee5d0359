import { duration, fileName } from "../src/format";
import type { Entry } from "../src/protocol";
import { Fold, Icon, Picture } from "./controls";
import { ask } from "./host";
import { CellCode, Output } from "./Markdown";
import { attempt } from "./state";

const LIVE_LINES = 3;
const NAMED_FILES = 6;

const STATUSES: Record<Entry["status"], { icon: string; tone?: string; word?: string }> = {
  running: { icon: "loading~spin", tone: "busy" },
  ok: { icon: "check", tone: "success" },
  error: { icon: "error", tone: "error", word: "failed" },
  timeout: { icon: "watch", tone: "error", word: "timed out" },
  interrupted: { icon: "circle-slash", word: "interrupted" },
  refused: { icon: "circle-slash", tone: "warning", word: "refused" },
};

function Files({ entry: { files: paths, moreFiles } }: { entry: Entry }) {
  if (!paths.length) return null;
  const more = paths.length + moreFiles - NAMED_FILES;
  return (
    <div class="chips cell-files">
      {paths.slice(0, NAMED_FILES).map((path) => (
        <button
          key={path}
          class="chip"
          title={path}
          aria-label={`Changes in ${fileName(path)}`}
          onClick={() => attempt(ask("openChanges", path))}
        >
          <Icon name="edit" />
          <span class="clip">{fileName(path)}</span>
        </button>
      ))}
      {more > 0 && <span class="dim">and {more} more</span>}
    </div>
  );
}

function Verdict({ entry: { status, exitCode, durationMs } }: { entry: Entry }) {
  const { tone, word } = STATUSES[status];
  return (
    <>
      {word && (
        <span class={tone}>{status === "error" && exitCode ? `${word} (${exitCode})` : word}</span>
      )}
      {durationMs !== null && <span class="dim figure">{duration(durationMs)}</span>}
    </>
  );
}

/** The user's own `!CMD`. It starts open, since its output is what was asked for. */
export function Command({ entry }: { entry: Entry }) {
  const { icon, tone } = STATUSES[entry.status];
  const summary = (
    <>
      <Icon name={icon} tone={tone} />
      <span class="clip typed" title={entry.code}>
        !{entry.code}
      </span>
      <Verdict entry={entry} />
    </>
  );
  return (
    <>
      <Fold class="cell" summary={summary} startOpen>
        {() => <Output entry={entry} />}
      </Fold>
      <Files entry={entry} />
    </>
  );
}

/** One line that says what a cell did, and opens to its code, output and plots. */
export function Cell({ entry }: { entry: Entry }) {
  const { code, text, images } = entry;
  const { icon, tone } = STATUSES[entry.status];
  const title = entry.title || code.trim().split("\n", 1)[0] || "Writing a cell";
  const summary = (
    <>
      <Icon name={icon} tone={tone} />
      <span class="clip" title={title}>
        {title}
      </span>
      {images.length > 0 && <Icon name="graph" />}
      <Verdict entry={entry} />
    </>
  );
  return (
    <>
      <Fold class="cell" summary={summary}>
        {() => (
          <>
            <CellCode code={code} />
            <Output entry={entry} />
            {images.map((image, index) => (
              <Picture key={index} image={image} label={`Plot ${index + 1}`} />
            ))}
          </>
        )}
      </Fold>
      {entry.status === "running" && text && (
        <pre class="live" aria-hidden="true">
          {text
            .slice(-2000)
            .trimEnd()
            .split(/\r\n?|\n/)
            .slice(-LIVE_LINES)
            .join("\n")}
        </pre>
      )}
      <Files entry={entry} />
    </>
  );
}

import "@vscode/codicons/dist/codicon.css";
import "./styles/page.css";
import "./styles/transcript.css";
import "./styles/markdown.css";
import "./styles/composer.css";
import { batch } from "@preact/signals";
import { render } from "preact";
import { Breadcrumb, Subagents } from "./Agents";
import { Composer } from "./Composer";
import { ask, listen } from "./host";
import { apply, attempt, frame } from "./state";
import { Transcript } from "./Transcript";
import { ChangesBar, isJob, JobsBar, ProblemCard, Queue } from "./Tray";

function Chat() {
  const shown = frame.value;
  if (!shown) return null;
  return (
    <>
      <Breadcrumb frame={shown} />
      <Transcript frame={shown} />
      <footer>
        {shown.problem && <ProblemCard problem={shown.problem} />}
        <Queue prompts={shown.agent?.queue ?? []} />
        <JobsBar lines={shown.agent?.status.filter(isJob) ?? []} />
        <ChangesBar {...shown.changes} />
        <Composer frame={shown} />
        <Subagents rows={shown.children} />
      </footer>
    </>
  );
}

listen((update) => batch(() => apply(update)));
render(<Chat />, document.body);
attempt(ask("ready"));

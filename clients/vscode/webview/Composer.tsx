import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Frame, Prompt } from "../src/chat/messages";
import { isBusy } from "../src/format";
import type { Completion } from "../src/protocol";
import { Attachments, pasteImages } from "./Attachments";
import { CompletionList, useCompletions, wordBefore } from "./Completions";
import { IconButton } from "./controls";
import { Pickers, Usage } from "./Settings";
import { draft, entries, focusRequests, images, note, run, send, setDraft } from "./state";
import { editQueued } from "./Tray";

type Keys = Partial<Record<string, () => void>>;

/** VS Code does not know that a view has the focus while its page has, so the binding is repeated. */
const NEW_SESSION = navigator.userAgent.includes("Mac") ? "Cmd+n" : "Ctrl+n";

function chord({ key, altKey, ctrlKey, metaKey, shiftKey }: KeyboardEvent): string {
  const held = [ctrlKey && "Ctrl", metaKey && "Cmd", altKey && "Alt", shiftKey && "Shift"];
  return [...held, key].filter(Boolean).join("+");
}

/** The box takes the focus when asked to, and when the page gets it with nothing else focused. */
function useFocus() {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    if (focusRequests.value) box.current?.focus();
  }, [focusRequests.value]);
  useEffect(() => {
    const take = () => {
      if (document.activeElement === document.body) box.current?.focus();
    };
    window.addEventListener("focus", take);
    return () => window.removeEventListener("focus", take);
  }, []);
  return box;
}

export function Composer({ frame }: { frame: Frame }) {
  const { agent } = frame;
  const box = useFocus();
  const [caret, setCaret] = useState(0);
  const [withContext, setWithContext] = useState(true);
  const word = wordBefore(draft.value, caret);
  const completions = useCompletions(word);
  const running = isBusy(agent);
  const empty = !draft.value.trim() && !images.value.length;

  const submit = (mode: Prompt["mode"]) => {
    // Keys can come faster than the page is drawn, so this reads the state afresh.
    if (draft.value.trim() || images.value.length) void send(mode, withContext);
    box.current?.focus();
  };

  const accept = ({ text }: Completion) => {
    const element = box.current;
    if (!element || !word) return;
    element.setRangeText(text.endsWith("/") ? text : `${text} `, caret - word.length, caret, "end");
    setDraft(element.value);
    setCaret(element.selectionStart);
  };

  const recall = () => {
    const queued = agent?.queue.at(-1);
    if (queued) editQueued(queued);
    else setDraft(entries.value.findLast(({ kind }) => kind === "user")?.text ?? "");
  };

  const keys = (): Keys => {
    const { chosen, items } = completions;
    const bound: Keys = { Enter: () => submit("steer"), "Alt+Enter": () => submit("follow_up") };
    bound[NEW_SESSION] = () => run("newSession");
    if (running) bound.Escape = () => run("abort");
    if (note.value) bound.Escape = () => (note.value = undefined);
    if (!draft.value) Object.assign(bound, { ArrowLeft: () => run("showAgents"), ArrowUp: recall });
    if (items.length) {
      bound.ArrowDown = () => completions.move(1);
      bound.ArrowUp = () => completions.move(-1);
      bound.Escape = completions.dismiss;
    }
    if (chosen) bound.Tab = () => accept(chosen);
    // A word that is already whole is sent.
    if (chosen && chosen.text !== word) bound.Enter = bound.Tab;
    return bound;
  };

  const onKeyDown = (event: KeyboardEvent) => {
    const action = event.isComposing ? undefined : keys()[chord(event)];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  };
  const trackCaret = () => setCaret(box.current?.selectionStart ?? 0);
  const listed = completions.items.length > 0;

  return (
    <>
      <div class="composer">
        <CompletionList items={completions.items} index={completions.index} onPick={accept} />
        <Attachments
          editorContext={frame.editorContext}
          included={withContext}
          onToggle={() => setWithContext(!withContext)}
        />
        <textarea
          ref={box}
          rows={1}
          value={draft.value}
          aria-label="Message"
          aria-autocomplete="list"
          aria-controls={listed ? "completions" : undefined}
          aria-activedescendant={listed ? `completion-${completions.index}` : undefined}
          placeholder={
            running ? "Enter steers, Alt+Enter queues" : "Describe a task or ask a question"
          }
          onInput={(event) => {
            setDraft(event.currentTarget.value);
            trackCaret();
          }}
          onKeyDown={onKeyDown}
          onKeyUp={trackCaret}
          onClick={trackCaret}
          onPaste={pasteImages}
        />
        <div class="toolbar">
          <Pickers {...frame.choices} />
          <span class="grow" />
          {running && !empty && (
            <IconButton
              icon="list-ordered"
              label="Queue (Alt+Enter)"
              onClick={() => submit("follow_up")}
            />
          )}
          {running && (
            <IconButton icon="stop-circle" label="Stop (Escape)" onClick={() => run("abort")} />
          )}
          {!(running && empty) && (
            <IconButton
              primary
              icon="arrow-up"
              label={running ? "Steer (Enter)" : "Send (Enter)"}
              disabled={empty}
              onClick={() => submit("steer")}
            />
          )}
        </div>
      </div>
      {agent && <Usage agent={agent} />}
    </>
  );
}

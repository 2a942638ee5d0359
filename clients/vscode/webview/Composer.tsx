import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { draftOf, isEmpty } from "../src/chat/draft";
import type { Frame } from "../src/chat/messages";
import { isBusy } from "../src/format";
import type { AgentInfo, ChatParams, Completion } from "../src/protocol";
import { Attachments, pasteImages } from "./Attachments";
import { CompletionList, useCompletions, wordBefore } from "./Completions";
import { IconButton } from "./controls";
import { Pickers, Usage } from "./Settings";
import { addToDraft, draft, entries, focusRequests, note, run, send, setText } from "./state";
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

function placeholder(agent: AgentInfo | undefined): string {
  if (agent?.question?.secret) return "Type the password in the field above";
  if (agent?.question) return "Your message answers the question";
  if (agent?.approval?.kind === "plan") return "Your message comments on the plan";
  return isBusy(agent) ? "Enter steers, Alt+Enter queues" : "Describe a task or ask a question";
}

export function Composer({ frame }: { frame: Frame }) {
  const { agent } = frame;
  const box = useFocus();
  const [caret, setCaret] = useState(0);
  const word = wordBefore(draft.value.text, caret);
  const completions = useCompletions(word);
  const running = isBusy(agent);
  const empty = isEmpty(draft.value);

  const submit = (mode: ChatParams["mode"]) => {
    send(mode);
    box.current?.focus();
  };

  const accept = ({ text }: Completion) => {
    const element = box.current;
    if (!element || !word) return;
    element.setRangeText(text.endsWith("/") ? text : `${text} `, caret - word.length, caret, "end");
    setText(element.value);
    setCaret(element.selectionStart);
  };

  const recall = () => {
    const queued = agent?.queue.at(-1);
    const last = entries.value.findLast(({ kind }) => kind === "user" || kind === "command");
    if (queued) editQueued(queued);
    else if (last?.kind === "command") setText(`!${last.code}`);
    else if (last) addToDraft(draftOf(last.text, { images: last.images }));
  };

  const keys = (): Keys => {
    const { chosen, items, enterAccepts } = completions;
    const bound: Keys = { Enter: () => submit("steer"), "Alt+Enter": () => submit("follow_up") };
    bound[NEW_SESSION] = () => run("newSession");
    if (agent?.canStop) bound.Escape = () => run("abort");
    if (note.value) bound.Escape = () => (note.value = undefined);
    if (!draft.value.text)
      Object.assign(bound, { ArrowLeft: () => run("showAgents"), ArrowUp: recall });
    if (items.length) {
      bound.ArrowDown = () => completions.move(1);
      bound.ArrowUp = () => completions.move(-1);
      bound.Escape = completions.dismiss;
    }
    if (chosen) bound.Tab = () => accept(chosen);
    // A word that is already whole is sent.
    if (chosen && enterAccepts && chosen.text !== word) bound.Enter = bound.Tab;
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
        <Attachments frame={frame} />
        <textarea
          ref={box}
          rows={1}
          value={draft.value.text}
          aria-label="Message"
          aria-autocomplete="list"
          aria-controls={listed ? "completions" : undefined}
          aria-activedescendant={listed ? `completion-${completions.index}` : undefined}
          placeholder={placeholder(agent)}
          onInput={(event) => {
            setText(event.currentTarget.value);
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
          {agent?.canStop && (
            <IconButton icon="stop-circle" label="Stop (Escape)" onClick={() => run("abort")} />
          )}
          {/* Always there, so that Stop never moves under the pointer. */}
          <IconButton
            primary
            icon="arrow-up"
            label={running ? "Steer (Enter)" : "Send (Enter)"}
            disabled={empty}
            onClick={() => submit("steer")}
          />
        </div>
      </div>
      {agent ? <Usage agent={agent} /> : <div class="usage" />}
    </>
  );
}

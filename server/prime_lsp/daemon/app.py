"""The daemon's wiring: its parts, who tells whom of what, and the routing table."""

import os
import socket
from typing import Any

import anyio
from anyio.abc import TaskGroup

from prime_lsp.daemon.editor_lag import EditorLag
from prime_lsp.daemon.environments import SessionEnvironments
from prime_lsp.daemon.handlers.agents import AgentsService
from prime_lsp.daemon.handlers.attempts import AttemptsService
from prime_lsp.daemon.handlers.capture import CaptureService
from prime_lsp.daemon.handlers.chat import ChatService
from prime_lsp.daemon.handlers.experiments import ExperimentsService
from prime_lsp.daemon.handlers.expiry import Expiry
from prime_lsp.daemon.handlers.files import FilesService
from prime_lsp.daemon.handlers.findings import FindingsService
from prime_lsp.daemon.handlers.harness import HarnessService
from prime_lsp.daemon.handlers.kernel_check import KernelCheckService
from prime_lsp.daemon.handlers.language import LanguageService
from prime_lsp.daemon.handlers.logs import LogsService
from prime_lsp.daemon.handlers.mentions import MentionsService
from prime_lsp.daemon.handlers.models import ModelsService
from prime_lsp.daemon.handlers.processes import ProcessesService
from prime_lsp.daemon.handlers.restoring import Restorations
from prime_lsp.daemon.handlers.review import ReviewService
from prime_lsp.daemon.handlers.review_subject import ReviewSubjects
from prime_lsp.daemon.handlers.rewinds import RewindService
from prime_lsp.daemon.handlers.search import SearchService
from prime_lsp.daemon.handlers.setup_check import SetupCheckService
from prime_lsp.daemon.handlers.worktrees import WorktreeService
from prime_lsp.daemon.harness_watch import HarnessWatch
from prime_lsp.daemon.heap import trim_after_turn, use_one_arena
from prime_lsp.daemon.pauses import shorten_pauses
from prime_lsp.daemon.router import Router
from prime_lsp.daemon.scheduler import Scheduler
from prime_lsp.daemon.server import Server
from prime_lsp.daemon.session_index import SessionIndex
from prime_lsp.daemon.storage.cases import CasesService
from prime_lsp.daemon.storage.delete_command import DeleteService
from prime_lsp.daemon.storage.deletion import Deletions
from prime_lsp.daemon.storage.pruning import Pruner
from prime_lsp.daemon.subscriptions import Subscriptions
from prime_lsp.daemon.supervisor import Supervisor
from prime_lsp.protocol.internal import attempts, buffers, capture, cases, daemon, reviewing
from prime_lsp.protocol.public import (
    agents,
    changes,
    chat,
    events,
    findings,
    harness,
    jobs,
    mcp,
    models,
    permissions,
    proofs,
    search,
    tree,
    unattended,
)
from prime_lsp.protocol.public.experiments import EXPERIMENT
from prime_lsp.settings.paths import Paths
from prime_lsp.worker.fork_server import WorkerForkServer
from prime_lsp.workspace.capture.reads import Reads
from prime_lsp.workspace.editing.files import Files
from prime_lsp.workspace.editing.restored import RestoredTexts
from prime_lsp.workspace.language.errors import ErrorWatch
from prime_lsp.workspace.language.questions import Language


def run(paths: Paths, listener: int, fork_server: WorkerForkServer, code: dict[str, Any]) -> None:
    async def serve() -> None:
        async with anyio.create_task_group() as tasks:
            server = _build(paths, fork_server, daemon.Build(**code), tasks)
            await server.serve(socket.socket(fileno=listener))
            # The lock and the connections go together, so a client that sees one go can start anew.
            os._exit(0)

    shorten_pauses()
    use_one_arena()
    anyio.run(serve)


def _build(
    paths: Paths, fork_server: WorkerForkServer, build: daemon.Build, tasks: TaskGroup
) -> Server:
    index = SessionIndex(paths)
    subscriptions = Subscriptions(paths, index, tasks)
    supervisor = Supervisor(paths, index, subscriptions, fork_server, tasks)
    environments = SessionEnvironments(index, supervisor.send_environment)
    router = Router(supervisor)
    server = Server(paths, build, index, subscriptions, supervisor, environments, router, tasks)

    files = Files(paths.state_dir / "unsaved")
    reads = Reads(paths, files)
    language = Language(files)
    errors = ErrorWatch(files, language)
    captures = CaptureService(paths, index, subscriptions, tasks, files, reads)
    restored = RestoredTexts(paths.state_dir / "unsaved-bases")
    catch_up, check = captures.supervised.take, captures.check_recorded
    editing = FilesService(files, reads, errors, catch_up, check, captures.opened, restored)
    lag = EditorLag(files, captures.workspaces.store, tasks)
    questions = LanguageService(language, errors)
    restorations = Restorations(index, supervisor, captures)
    review = ReviewService(index, router, captures, restorations)
    expiry = Expiry(paths, index, captures, restorations.scopes, tasks)
    rewinds = RewindService(index, captures, restorations)
    worktrees = WorktreeService(paths, index, supervisor, tasks, captures, files)
    subjects = ReviewSubjects(index, files, review)
    found = FindingsService(paths, index, subscriptions, files, tasks)
    harness_watch = HarnessWatch(subscriptions, tasks)
    lessons = HarnessService(paths, index, subscriptions, harness_watch)
    mentions = MentionsService(files)
    prompts = ChatService(
        paths, index, subscriptions, supervisor, environments, router, lessons, mentions
    )
    sessions = AgentsService(index, subscriptions, supervisor)
    confined = AttemptsService(paths, index, subscriptions, supervisor, environments, tasks)
    logs = LogsService(paths, index, subscriptions, environments)
    providers = ModelsService(paths, tasks)
    processes = ProcessesService(supervisor, environments, server.leave)
    kernel_check = KernelCheckService(paths)
    scheduler = Scheduler(index, supervisor, tasks, server.greeted)
    searching = SearchService(paths, index, tasks)
    deletions = Deletions(paths, index, subscriptions, supervisor, captures, worktrees, tasks)
    deleting = DeleteService(paths, index, router, deletions)
    saved_cases = CasesService(paths, index, captures, deletions, tasks)
    pruner = Pruner(paths, index, environments, tasks)

    subscriptions.on_agent += [scheduler.note, captures.agent_changed, editing.agent_changed]
    subscriptions.on_agent += [searching.agent_changed, trim_after_turn]
    index.on_archived.append(captures.announce)  # The workspace's list leaves those out.
    deletions.on_deleted += [scheduler.forget, environments.forget, found.erase, searching.erase]
    deletions.on_deleted.append(saved_cases.erase)
    deletions.afterwards.append(saved_cases.sweep)
    files.on_typed += [captures.listed.changed, found.touched]
    captures.logs.on_line += [found.recorded, lag.recorded, expiry.recorded]
    files.buffers.on_closed.append(restored.closed)
    captures.workspaces.pinned.append(worktrees.bases)
    server.on_disconnect += [
        editing.disconnected,
        worktrees.disconnected,
        saved_cases.disconnected,
        harness_watch.disconnected,
        confined.disconnected,
    ]
    server.on_close += [saved_cases.close, editing.close, captures.close, worktrees.close]
    server.on_close.append(index.close)

    # The routing table. `worker/app.py` names the method behind each `in_worker`.
    in_daemon, in_worker = router.in_daemon, router.in_worker

    in_daemon(chat.CHAT, prompts.prompt)  # Then the worker, unless it is a slash command.
    in_daemon(chat.NEW, prompts.new)
    in_daemon(chat.COMPLETE, prompts.complete)
    in_daemon(chat.HELP, prompts.help)
    in_worker(chat.UNQUEUE)
    in_worker(chat.WAIT)
    in_worker(chat.RETRY)
    in_worker(chat.ANSWER)
    in_worker(chat.PLAN)
    in_worker(chat.BTW)
    in_worker(chat.SHELL)
    in_worker(chat.CONTEXT)
    in_daemon(chat.NEXT, sessions.next_to_answer)

    in_daemon(events.ATTACH, sessions.attach)
    in_daemon(events.DETACH, sessions.detach)
    in_daemon(agents.AGENTS, sessions.list_level)
    in_daemon(agents.AGENT, sessions.describe)
    in_daemon(agents.USAGE, sessions.usage)
    in_daemon(chat.ABORT, sessions.abort)  # Then the worker, if an agent is loaded.
    in_daemon(agents.STOP, sessions.stop)  # The same.
    in_worker(agents.RENAME)
    in_worker(agents.ARCHIVE)
    in_worker(agents.SET_MODEL)
    in_worker(agents.SET_THINKING)

    in_daemon(search.SEARCH, searching.search)
    in_daemon(search.RESUME, searching.resume)
    in_daemon(search.DELETE, deleting.delete)

    in_daemon(tree.TREE, logs.show_tree)
    in_daemon(tree.EXPORT, logs.export)
    in_daemon(tree.EXPORT_FILE, logs.export_file)
    in_daemon(tree.IMPORT, logs.copy)
    in_worker(tree.GOTO)
    in_worker(tree.FORK)
    in_worker(tree.CLONE)
    in_worker(tree.LABEL)
    in_worker(tree.COMPACT)

    in_daemon(changes.CHANGES, review.changes_of)
    in_daemon(changes.PENDING, review.pending)
    in_daemon(changes.ORIGINAL, review.original)
    in_daemon(changes.KEEP, review.keep)
    in_daemon(changes.UNDO, review.undo)
    in_daemon(changes.REDO, review.redo)
    in_daemon(changes.COMMENT, review.comment)
    in_worker(findings.REVIEW)
    in_daemon(findings.FINDINGS, found.listing)

    in_daemon(harness.HARNESS, lessons.listing)
    in_daemon(harness.REFINE_HISTORY, lessons.refinements)
    in_daemon(harness.SHARE, lessons.copy_to_repository)
    in_daemon(harness.DELETE_ENTRY, lessons.delete)
    in_daemon(harness.REVERT_ENTRY, lessons.revert)
    in_daemon(harness.ROLLBACK, lessons.rollback)
    in_worker(harness.REFINE)
    in_worker(proofs.HARNESS_CHECK)

    in_daemon(models.MODELS, providers.models)
    in_daemon(models.LOGIN, providers.login)
    in_daemon(models.DOWNLOAD, providers.download)

    in_daemon(permissions.TRUST, prompts.trust)
    in_worker(permissions.SET_PERMISSIONS)
    in_worker(permissions.APPROVE)

    in_worker(unattended.GOAL)
    in_worker(unattended.HEARTBEAT)
    in_worker(unattended.AUTONOMOUS)
    in_daemon(EXPERIMENT, ExperimentsService(paths, index).show)

    in_worker(jobs.JOBS)
    in_worker(jobs.JOB_OUTPUT)
    in_worker(jobs.STOP_JOB)

    in_worker(mcp.MCP)

    # The rest are internal. From every client:
    in_daemon(daemon.RESUBSCRIBE, sessions.resubscribe)

    # From the command line:
    in_daemon(daemon.STATUS, processes.status)
    in_daemon(daemon.SHUTDOWN, processes.shutdown)
    in_daemon(daemon.HAND_OVER, processes.hand_over)
    in_daemon(daemon.TAKE_OVER, processes.take_over)
    in_daemon(daemon.CHECK_KERNEL, kernel_check.check)
    in_daemon(daemon.CHECK_SETUP, SetupCheckService(paths).check)
    in_daemon(daemon.CHECK_MODEL, providers.check)

    # From an evaluation:
    in_daemon(attempts.NEW_CONFINED, confined.new)
    in_daemon(attempts.RESOLVE_MODEL, providers.resolve)
    in_worker(attempts.RUN_CHECK)
    in_worker(attempts.ARRIVE)

    # From the language server:
    in_daemon(buffers.ANNOUNCE, editing.announce)
    in_daemon(buffers.TYPED, editing.typed)
    in_daemon(buffers.SAVED, editing.saved)
    in_daemon(buffers.CLOSED, editing.closed)

    # From the ACP server:
    in_worker(daemon.LOAD)
    in_worker(daemon.CHOOSE)
    in_daemon(buffers.OFFER_TEXTS, editing.offer_texts)
    in_daemon(daemon.GIVE_SERVERS, prompts.give_servers)  # Then the worker, which starts them.

    # From workers:
    in_daemon(daemon.RETIRE, processes.retire)
    in_worker(daemon.DELIVER)
    in_daemon(buffers.READ_FILE, editing.read)
    in_daemon(buffers.CHANGED_SINCE_READ, editing.changed_since_read)
    in_daemon(buffers.WRITE_FILE, editing.write)
    in_daemon(buffers.EDIT_FILE, editing.edit)
    in_daemon(buffers.APPLY_PLAN, editing.apply_plan)
    in_daemon(buffers.FIND_EDITOR, editing.find_editor)
    in_daemon(buffers.ASK, questions.ask)
    in_daemon(buffers.PLAN_RENAME, questions.plan_rename)
    in_daemon(buffers.NEW_ERRORS, questions.new_errors)
    in_daemon(capture.PREPARE, captures.prepare)
    in_daemon(capture.BEGIN, captures.begin)
    in_daemon(capture.END, captures.end)
    in_daemon(capture.COLLECT, captures.collect)
    in_daemon(capture.TAKE_SPOOL, captures.take_spool)
    in_daemon(capture.OWN_FILES, captures.own_files)
    in_daemon(capture.TOKEN, captures.token)
    in_daemon(capture.OBJECTIONS, review.objections)
    in_daemon(capture.TOUCHED, rewinds.touched)
    in_daemon(capture.REWIND, rewinds.rewind)
    in_daemon(capture.SURVEY, rewinds.survey)
    in_daemon(capture.TAKE_BACK, rewinds.take_back)
    in_daemon(capture.CREATE_WORKTREE, worktrees.create)
    in_daemon(capture.RESTORE_WORKTREE, worktrees.restore)
    in_daemon(capture.REMOVE_WORKTREE, worktrees.remove)
    in_daemon(capture.LIST_UNMERGED, worktrees.unmerged)
    in_daemon(capture.DIFF_WORKTREE, worktrees.diff)
    in_daemon(capture.MERGE_WORKTREE, worktrees.merge)
    in_daemon(cases.SAVE_CASE, saved_cases.save)
    in_daemon(cases.SETTLE_CASES, saved_cases.settle)
    in_daemon(reviewing.FIND_SUBJECT, subjects.find)
    in_daemon(reviewing.RESET_FINDINGS, found.reset)
    in_daemon(reviewing.ADD_FINDING, found.add)

    for service in (deletions, scheduler, captures, lessons, worktrees, searching, pruner):
        service.start()
    saved_cases.start()  # After `deletions`, whose unfinished work comes first.
    return server

---@meta
-- Generated from server/prime_lsp/protocol by scripts/generate_protocol.py. Do not edit.
-- The plugin turns JSON null into nil. docs/protocol.md says what each field means.
-- luacheck: no max line length

---@alias prime.Delivery "steer"|"follow_up"

---@class prime.Snapshot
---@field entries prime.Entry[]
---@field state "running"|"idle"|"inactive"
---@field agent prime.AgentInfo
---@field ancestors prime.AgentInfo[]
---@field children prime.AgentInfo[]
---@field deeper prime.AgentInfo[]
---@field hasMore boolean
---@field seq integer

---@class prime.PromptContext
---@field activeFile? string
---@field selection? prime.Selection
---@field diagnostics? prime.Diagnostic[]
---@field files? string[]
---@field texts? prime.AttachedText[]
---@field images? prime.Image[]
---@field input? string

---@class prime.LanguageParams
---@field method "diagnostics"|"definition"|"references"|"hover"|"symbols"|"rename"
---@field uri? string
---@field position? lsp.Position
---@field query? string
---@field newName? string
---@field waitMs integer

---@class prime.PendingFile
---@field uri string
---@field kind "created"|"modified"|"deleted"|"renamed"
---@field oldUri? string
---@field state "pending"|"kept"|"undone"
---@field hunks prime.Hunk[]
---@field note? string
---@field undoable boolean
---@field ambiguous boolean
---@field folded string[]
---@field sessionId string
---@field files integer

---@class prime.PendingSession
---@field sessionId string
---@field name string
---@field files integer

---@class prime.TreeNode
---@field id string
---@field parentId? string
---@field kind "user"|"assistant"|"toolResult"|"message"|"compaction"|"branchSummary"|"notice"|"command"|"aside"
---@field preview string
---@field timestamp string
---@field label? string
---@field active boolean
---@field indent integer
---@field opensBranch boolean

---@class prime.HarnessItem
---@field kind "prompt"|"memory"|"skill"|"subagent"
---@field id string
---@field title string
---@field summary string
---@field scope "session"|"project"|"global"
---@field path string
---@field source "own"|"repository"|"home"
---@field hides? string
---@field verdict prime.Verdict
---@field tokens integer

---@class prime.Refinement
---@field id string
---@field sessionId string
---@field timestamp string
---@field trigger "user"|"agent"|"repeated_failure"|"correction"|"review"|"compaction"|"rollback"|"cell"
---@field scope "session"|"project"|"global"
---@field instructions? string
---@field summary string
---@field rationale string
---@field expectedOutcome string
---@field evidence prime.Evidence[]
---@field edits prime.RefinementEdit[]
---@field outcome "applied"|"unchanged"|"rejected"|"failed"|"rolled_back"
---@field reason? string
---@field reverts? string
---@field sessions integer
---@field uses integer
---@field error? string
---@field recurrences? integer
---@field verdict prime.Verdict

---@class prime.JobInfo
---@field id string
---@field sessionId string
---@field name string
---@field command string
---@field state "running"|"exited"|"stopped"|"lost"
---@field exitCode? integer
---@field startedAt string

---@class prime.SearchHit
---@field sessionId string
---@field name string
---@field cwd string
---@field lastActivity string
---@field rootName? string
---@field entryId? string
---@field snippet string

---@class prime.Entry
---@field id string
---@field kind "user"|"assistant"|"toolResult"|"message"|"compaction"|"branchSummary"|"notice"|"command"|"aside"
---@field timestamp string
---@field text? string
---@field title? string
---@field thinking? string
---@field code? string
---@field status? "running"|"ok"|"error"|"timeout"|"interrupted"|"refused"
---@field images? prime.Image[]
---@field imagePaths? string[]
---@field attachments? string[]
---@field files? string[]
---@field moreFiles? integer
---@field durationMs? integer
---@field exitCode? integer
---@field login? string
---@field usage? prime.Totals
---@field fromUser? boolean
---@field isReview? boolean
---@field sender? string

---@class prime.AgentInfo
---@field sessionId string
---@field name string
---@field state "running"|"idle"|"inactive"
---@field phase "needs_approval"|"needs_answer"|"running"|"waiting"|"archived"|"failed"|"limit"|"stopped"|"idle"|"inactive"
---@field label string
---@field needsUser integer
---@field runningBelow integer
---@field badges string[]
---@field canStop boolean
---@field parentId? string
---@field rootId string
---@field childCount integer
---@field archivedChildCount integer
---@field cwd string
---@field origin? string
---@field host? string
---@field activity? string
---@field delay? prime.Delay
---@field tasks string[]
---@field outcome? "done"|"error"|"limit"|"aborted"
---@field waiting boolean
---@field model? string
---@field thinking? "off"|"low"|"medium"|"high"|"xhigh"|"max"
---@field permissions? "plan"|"ask"|"workspace"|"full"
---@field usage prime.Totals
---@field treeUsage prime.Totals
---@field contextTokens integer
---@field contextWindow? integer
---@field lastActivity string
---@field archived boolean
---@field queue prime.QueuedPrompt[]
---@field approval? prime.Approval
---@field question? prime.Question
---@field standing prime.Standing[]
---@field status string[]
---@field wakeAt? string

---@class prime.Selection
---@field uri string
---@field range lsp.Range
---@field text string

---@class prime.Diagnostic
---@field uri string
---@field range lsp.Range
---@field message string
---@field severity "error"|"warning"|"information"|"hint"
---@field source? string

---@class prime.AttachedText
---@field name string
---@field text string

---@class prime.Image
---@field type "image"
---@field data string
---@field mimeType string

---@class prime.Hunk
---@field id string
---@field state "pending"|"kept"|"undone"
---@field line integer
---@field lineCount integer
---@field removed string[]
---@field added string[]
---@field overlapped boolean
---@field above string[]
---@field below string[]
---@field cell? integer
---@field cellLine integer
---@field sessionId string

---@class prime.Verdict
---@field result "helped"|"harmed"|"inconclusive"|"untested"
---@field reason string
---@field withIt prime.Tally
---@field withoutIt prime.Tally
---@field model? string
---@field timestamp? string
---@field replays prime.Replay[]

---@class prime.Evidence
---@field entryId string
---@field preview string

---@class prime.RefinementEdit
---@field action "create"|"update"|"delete"
---@field kind "prompt"|"memory"|"skill"|"subagent"
---@field id string
---@field title string
---@field reason string
---@field before? string
---@field after? string
---@field diff string

---@class prime.Totals
---@field tokens integer
---@field output integer
---@field cacheRead integer
---@field cost? number

---@class prime.Delay
---@field kind "retry"|"silence"
---@field cause string
---@field since string
---@field until? string

---@class prime.QueuedPrompt
---@field id string
---@field text string
---@field mode "steer"|"follow_up"

---@class prime.Approval
---@field id string
---@field code string
---@field kind "cell"|"write"|"read"|"network"|"harness"|"plan"
---@field subject? string
---@field program? string
---@field refinementId? string

---@class prime.Question
---@field id string
---@field text string
---@field options string[]
---@field secret boolean

---@class prime.Standing
---@field kind "goal"|"heartbeat"|"autonomous"|"job"
---@field text string
---@field stop string

---@class prime.Tally
---@field runs integer
---@field passed integer
---@field tokens integer

---@class prime.Replay
---@field sessionId string
---@field caseId string
---@field withIt boolean
---@field outcome "passed"|"failed"|"tampered"|"error"
---@field tokens integer

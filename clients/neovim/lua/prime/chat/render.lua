---What the entries of a transcript look like, as Markdown.
local format = require("prime.ui.format")
local pictures = require("prime.chat.pictures")
local rows = require("prime.ui.rows")

local M = {}

---Of a cell that is still printing, only the end is drawn.
local LIVE_OUTPUT_BYTES = 8000
---Of the user's own command, the output before these last lines is folded.
local COMMAND_LINES = 20

---@class prime.Drawing
---@field lines string[]
---@field looks table<integer, vim.api.keyset.set_extmark> Highlights of whole lines.
---@field heading? prime.Chunk[] Stands for the fold, which starts at the first line.
---@field folded integer How many lines are in the fold.
---@field pictures? table<integer, string> The file that a line stands for.

local STATUSES = {
  running = { icon = { "● ", "PrimeRunning" } },
  ok = { icon = { "✓ ", "PrimeOk" } },
  error = { icon = { "✗ ", "PrimeError" }, word = "failed" },
  timeout = { icon = { "✗ ", "PrimeError" }, word = "timed out" },
  interrupted = { icon = { "■ ", "PrimeWarning" }, word = "stopped" },
  refused = { icon = { "■ ", "PrimeWarning" }, word = "not run" },
}

---@param drawing prime.Drawing
---@param lines string[]
---@param look? vim.api.keyset.set_extmark
local function add(drawing, lines, look)
  for _, line in ipairs(lines) do
    table.insert(drawing.lines, line)
    drawing.looks[#drawing.lines] = look
  end
end

---Markdown whose last fence is closed, so that it cannot swallow the entries after it.
---@param text string
---@return string[]
local function prose(text)
  local lines, open = format.lines(text), nil
  for _, line in ipairs(lines) do
    local indent, fence, rest
    if line:find("```", 1, true) or line:find("~~~", 1, true) then
      indent, fence, rest = line:match("^( *)([`~][`~][`~]+)(.*)")
    end
    if fence and not open and not rest:find("`", 1, true) then
      open = { indent = indent, fence = fence }
    elseif fence and open and vim.startswith(fence, open.fence) and not rest:find("%S") then
      open = nil
    end
  end
  return vim.list_extend(lines, { open and open.indent .. open.fence })
end

---Plain text, in a fence that nothing in it can close.
---@param text string
---@param language string
---@return string[]
local function fenced(text, language)
  local fence = "```"
  for run in text:gmatch("```+") do
    fence = #run >= #fence and run .. "`" or fence
  end
  local lines = format.lines(text)
  table.insert(lines, 1, fence .. language)
  return vim.list_extend(lines, { fence })
end

---@param code string
local function source(code)
  return fenced(code, code:find("^%s*%%%%bash") and "bash" or "python")
end

---@param drawing prime.Drawing
---@param heading prime.Chunk[]
---@param body string[]
local function fold(drawing, heading, body)
  add(drawing, { rows.text(heading) }, { hl_group = heading[1][2] })
  add(drawing, body)
  drawing.heading, drawing.folded = heading, #drawing.lines
end

---@param entry prime.Entry
---@return string
local function output_of(entry)
  if entry.status == "running" and #entry.text > LIVE_OUTPUT_BYTES then
    return "…" .. entry.text:sub(-LIVE_OUTPUT_BYTES):gsub("^[\128-\191]+", "")
  end
  return entry.text
end

---@param entry prime.Entry
---@return string
local function cell_summary(entry)
  local exited = entry.status == "error" and entry.exitCode
  local parts = { exited and "exit " .. exited or (STATUSES[entry.status] or {}).word }
  local files = entry.files or {}
  if #files > 0 then
    local count = #files + (entry.moreFiles or 0)
    table.insert(parts, count == 1 and vim.fs.basename(files[1]) or format.count(count, "file"))
  end
  if #(entry.images or {}) > 0 then
    table.insert(parts, format.count(#entry.images, "image"))
  end
  if (entry.durationMs or 0) >= 1000 then
    table.insert(parts, format.duration(entry.durationMs))
  end
  return #parts > 0 and " · " .. format.one_line(table.concat(parts, " · ")) or ""
end

---@type table<string, fun(drawing: prime.Drawing, entry: prime.Entry)>
local KINDS = {}

function KINDS.user(drawing, entry)
  local function quoted(lines)
    return vim.tbl_map(function(line)
      return "> " .. line
    end, lines)
  end
  add(drawing, quoted(format.lines(entry.text)), { line_hl_group = "PrimeUser" })
  local labels = vim.tbl_map(format.one_line, entry.attachments or {})
  if #labels > 0 then
    local look = { line_hl_group = "PrimeUser", hl_group = "PrimeMuted" }
    add(drawing, quoted({ "with " .. table.concat(labels, ", ") }), look)
  end
end

function KINDS.assistant(drawing, entry)
  if (entry.thinking or "") ~= "" then
    local busy = entry.status == "running" and entry.text == ""
    fold(
      drawing,
      { { busy and "▸ Thinking…" or "▸ Thoughts", "PrimeMuted" } },
      prose(entry.thinking)
    )
  end
  add(drawing, prose(entry.text))
  if entry.status == "interrupted" then
    add(drawing, { "■ Stopped" }, { hl_group = "PrimeWarning" })
  end
end

function KINDS.toolResult(drawing, entry)
  local body, output = source(entry.code), output_of(entry)
  if output:find("%S") then
    vim.list_extend(body, fenced(output, ""))
  end
  for _, path in ipairs(entry.files or {}) do
    table.insert(body, "- " .. format.one_line(format.path(path)))
  end
  if (entry.moreFiles or 0) > 0 then
    table.insert(body, "- and " .. format.count(entry.moreFiles, "more file"))
  end
  local icon = (STATUSES[entry.status] or STATUSES.ok).icon
  local title = { format.one_line(entry.title) }
  fold(drawing, { icon, title, { cell_summary(entry), "PrimeMuted" } }, body)
  drawing.pictures = {}
  for _, picture in ipairs(pictures.of(entry)) do
    local look = { hl_group = "PrimeMuted", virt_lines = picture.preview }
    add(drawing, { "▣ " .. format.one_line(format.path(picture.path)) }, look)
    drawing.pictures[#drawing.lines] = picture.path
  end
end

---The user's `!CMD`. They ran it to see its output, so the end of that is not folded.
function KINDS.command(drawing, entry)
  local icon, output = (STATUSES[entry.status] or STATUSES.ok).icon, output_of(entry)
  local lines, facts = format.lines(output), cell_summary(entry)
  local heading = { icon, { "!" .. format.one_line(entry.code) }, { facts, "PrimeMuted" } }
  local earlier = #lines - COMMAND_LINES
  if earlier > 0 then
    heading[3][1] = ("%s · %s more"):format(facts, format.count(earlier, "line"))
    fold(drawing, heading, fenced(table.concat(lines, "\n", 1, earlier), ""))
    output = table.concat(lines, "\n", earlier + 1)
  else
    add(drawing, { rows.text(heading) }, { hl_group = icon[2] })
  end
  add(drawing, output:find("%S") and fenced(output, "") or {})
end

---A `/btw` question and its answer.
function KINDS.aside(drawing, entry)
  local look = { line_hl_group = "PrimeUser", hl_group = "PrimeAccent" }
  add(drawing, { "/btw " .. format.one_line(entry.title or "") }, look)
  local status = STATUSES[entry.status] or {}
  add(drawing, prose(entry.text))
  if status.word or entry.text == "" then
    local icon = status.icon or STATUSES.ok.icon
    add(drawing, { icon[1] .. (status.word or "Thinking…") }, { hl_group = icon[2] })
  end
end

function KINDS.notice(drawing, entry)
  local failed = entry.status == "error"
  local lines = prose((failed and "✗ " or "") .. entry.text)
  add(drawing, lines, { hl_group = failed and "PrimeError" or "PrimeMuted" })
  add(drawing, { entry.login and "  :Prime login asks for the key." }, { hl_group = "PrimeMuted" })
end

---The request that waits, unfolded, since the user must read it to answer.
function KINDS.approval(drawing, entry)
  add(drawing, { "? " .. format.one_line(entry.title) }, { hl_group = "PrimeWarning" })
  add(drawing, entry.code and source(entry.code) or fenced(entry.text, "text"))
end

---@param entry prime.RequestEntry
function KINDS.question(drawing, entry)
  add(drawing, { "? " .. format.one_line(entry.title) }, { hl_group = "PrimeWarning" })
  add(drawing, prose(entry.text))
  add(drawing, { entry.options[1] and "" })
  add(drawing, vim.tbl_map(format.one_line, entry.options), { hl_group = "PrimeAccent" })
end

---The question comes last, where it is in view however long the plan is.
---@param entry prime.RequestEntry
function KINDS.plan(drawing, entry)
  add(drawing, prose(entry.text))
  add(drawing, { "" })
  add(drawing, { "? " .. format.one_line(entry.title) }, { hl_group = "PrimeWarning" })
  add(drawing, { "  :Prime plan opens it as a document." }, { hl_group = "PrimeMuted" })
end

function KINDS.delay(drawing, entry)
  add(drawing, { "◷ " .. entry.title }, { hl_group = "PrimeWarning" })
  add(drawing, { "  " .. format.one_line(entry.text) }, { hl_group = "PrimeMuted" })
end

---What the user said to a question or a plan.
local function answer(drawing, entry)
  local look = { line_hl_group = "PrimeUser", hl_group = "PrimeMuted" }
  add(drawing, { "> " .. format.one_line(entry.title or "") }, look)
  KINDS.user(drawing, entry)
end

---The user asked for the findings, so they are not folded.
local function review(drawing, entry)
  add(drawing, { format.one_line(entry.title or "") }, { hl_group = "PrimeAccent" })
  add(drawing, prose(entry.text))
end

---Messages from other agents, and summaries.
local function summary(drawing, entry)
  local heading = { { "▸ ", "PrimeAccent" }, { format.one_line(entry.title or "") } }
  if entry.kind == "message" then
    heading[3] = { " · " .. format.clip(entry.text, 80), "PrimeMuted" }
  end
  fold(drawing, heading, prose(entry.text))
end

---@param entry prime.Entry
---@return prime.Drawing
function M.entry(entry)
  local drawing = { lines = {}, looks = {}, folded = 0 }
  local unfolded = entry.fromUser and answer or entry.isReview and review
  local draw = unfolded or KINDS[entry.kind] or summary
  draw(drawing, entry)
  return drawing
end

return M

---Moving through the agent's changes, and keeping, undoing or commenting on them.
local ask = require("prime.ui.ask")
local async = require("prime.async")
local buffers = require("prime.editor.buffers")
local format = require("prime.ui.format")
local hunks = require("prime.review.hunks")
local marks = require("prime.review.marks")
local notify = require("prime.ui.notify")
local overview = require("prime.review.overview")
local panel = require("prime.ui.panel")
local quickfix = require("prime.review.quickfix")
local server = require("prime.server")

require("prime.review.keys")

local M = {}

---@class prime.Lines
---@field first integer
---@field last integer
---@field ranged boolean Given by the user, not just the cursor's.

local NOTHING = "There are no changes to review."
local MORE = "There are more files; :Prime changes more adds them."

---@param first integer
---@param last integer
---@return prime.Pending[]? items Nil unless the current window lists changes.
local function listed(first, last)
  return quickfix.within(first, last) or overview.within(first, last)
end

---@param lines prime.Lines
---@return prime.Pending[]
local function chosen(lines)
  local items = listed(lines.first, lines.last)
    or marks.within(vim.api.nvim_get_current_buf(), lines.first, lines.last)
  if #items == 0 then
    async.fail(
      #hunks.pending > 0 and "There is no change here; :Prime next goes to one." or NOTHING
    )
  end
  return lines.ranged and items or { items[1] }
end

---@param lines prime.Lines
---@return string uri
local function current_file(lines)
  if listed(lines.first, lines.first) then
    return chosen(lines)[1].file.uri
  end
  local win = panel.code_window()
  local buf = win and vim.api.nvim_win_get_buf(win)
  return buf and buffers.is_file(buf) and vim.uri_from_bufnr(buf)
    or async.fail("Open a file first.")
end

---@param scope "hunk"|"file"|"all"
---@param lines prime.Lines
---@return table[] targets The parameters that name each.
local function targets_of(scope, lines)
  if scope ~= "hunk" then
    return { hunks.scope({ uri = scope == "file" and current_file(lines) or nil }) }
  end
  return vim.tbl_map(function(item)
    local file = item.file
    return { sessionId = file.sessionId, uri = file.uri, hunkId = item.hunk and item.hunk.id }
  end, chosen(lines))
end

---@async
---@param action "keep"|"undo"|"redo"
---@param targets table[]
local function carry_out(action, targets)
  local result
  for _, target in ipairs(targets) do
    target.warn = true
    result = server.call("prime.changes." .. action, target)
    if #result.refused > 0 then
      notify.error(table.concat(result.refused, "\n"))
    end
  end
  hunks.refresh()
  if #result.refused == 0 and result.reply then
    local reply = result.reply:gsub("\n", " ")
    notify.brief(#targets == 1 and reply or format.count(#targets, "change") .. " done.")
  end
end

---@async
---@param scope "hunk"|"file"|"all"
---@param lines prime.Lines
function M.keep(scope, lines)
  carry_out("keep", targets_of(scope, lines))
end

---How many undos the last command from here made, which one `redo` reverses.
local undos = 1

---@async
---@param scope "hunk"|"file"|"all"
---@param lines prime.Lines
function M.undo(scope, lines)
  local targets = targets_of(scope, lines)
  undos = 1
  carry_out("undo", targets)
  undos = #targets
end

---The last undo, or the last in this file.
---@async
---@param scope? "file"|"all"
---@param lines prime.Lines
function M.redo(scope, lines)
  local targets = targets_of(scope or "all", lines)
  for index = 2, scope == "file" and 1 or undos do
    targets[index] = targets[1]
  end
  undos = 1
  carry_out("redo", targets)
end

---@async
---@param text? string Absent: ask.
---@param lines prime.Lines
function M.comment(text, lines)
  local item = chosen(lines)[1]
  if not item.hunk then
    async.fail("That change has no lines to comment on; tell the agent in the chat.")
  end
  text = text or ask.text("Comment: ")
  if text then
    local params = { sessionId = item.file.sessionId, hunkId = item.hunk.id, text = text }
    notify.brief(server.call("prime.changes.comment", params).reply or "Sent.")
  end
end

---Go to the next hunk or the one before, through all files and round again.
---@async
---@param forward boolean
function M.jump(forward)
  -- Keys that follow must find the cursor moved, so the server is asked only if nothing is known.
  if #hunks.pending == 0 then
    hunks.refresh()
  end
  local stops = vim.tbl_filter(function(item)
    return item.hunk and item.file.kind ~= "deleted"
  end, hunks.pending)
  if #stops == 0 then
    return M.list()
  end
  panel.focus_code()
  local buf, buffer_of = vim.api.nvim_get_current_buf(), buffers.finder()
  local line, count = vim.fn.line("."), vim.fn.line("$")
  local own = vim.iter(stops):find(function(item)
    return buffer_of(item.file.uri) == buf
  end)
  local here = own and own.file.uri or vim.uri_from_bufnr(buf)
  local function is_beyond(item)
    if item.file.uri ~= here then
      return (item.file.uri > here) == forward
    end
    local start = math.min(marks.line_of(item), count)
    return start ~= line and (start > line) == forward
  end
  local order = forward and stops or vim.iter(stops):rev():totable()
  local target = vim.iter(order):find(is_beyond) or order[1]
  panel.edit(vim.uri_to_fname(target.file.uri), marks.line_of(target))
  if not marks.has_hunks(vim.api.nvim_get_current_buf()) then
    marks.draw()
  end
  vim.cmd("normal! zz")
  marks.reveal_top(vim.api.nvim_get_current_buf())
end

---@async
---@param which? "more" The next page too.
function M.list(which)
  if which and hunks.next then
    hunks.open(hunks.next)
  else
    hunks.refresh()
  end
  if #hunks.pending == 0 then
    async.fail(NOTHING)
  end
  quickfix.open()
  if hunks.next then
    notify.brief(MORE)
  end
end

---@async
---@param scope? "file"|"all"
---@param lines prime.Lines
function M.diff(scope, lines)
  if scope == "all" then
    overview.open()
    return hunks.refresh()
  end
  local item = listed(lines.first, lines.first) and chosen(lines)[1]
  if item and item.file.files > 0 then
    hunks.open({ uri = item.file.uri })
    return hunks.next and notify.brief(MORE)
  end
  local uri = current_file(lines)
  if overview.within(1, 1) then
    vim.cmd("close")
  end
  panel.edit(vim.uri_to_fname(uri), item and item.line or nil)
  require("prime.review.diff").toggle()
end

---List what `/review` found, in files that are not open too.
function M.findings()
  local found = vim.tbl_filter(function(diagnostic)
    return diagnostic.source == "Prime review"
  end, vim.diagnostic.get())
  if #found == 0 then
    async.fail("There are no findings. :Prime review looks for some.")
  end
  vim.fn.setqflist({}, " ", { title = "Prime review", items = vim.diagnostic.toqflist(found) })
  panel.focus_code()
  vim.cmd("botright copen")
end

return M

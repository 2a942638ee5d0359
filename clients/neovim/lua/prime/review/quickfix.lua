---Every pending change in a quickfix list, which stays current.
local events = require("prime.events")
local format = require("prime.ui.format")
local hunks = require("prime.review.hunks")

local M = {}

local list_id ---@type integer?

---@param item { file: prime.PendingFile, hunk?: prime.Hunk }
---@return string
function M.describe(item)
  local file, hunk, parts = item.file, item.hunk, {}
  if hunk then
    table.insert(parts, ("+%d -%d"):format(#hunk.added, #hunk.removed))
  end
  table.insert(parts, file.files > 0 and format.count(file.files, "file") or nil)
  table.insert(parts, hunks.names[file.sessionId] and ("[%s]"):format(hunks.names[file.sessionId]))
  table.insert(parts, file.kind ~= "modified" and file.kind or nil)
  table.insert(parts, file.note)
  table.insert(parts, hunk and hunk.overlapped and "(edited since)" or nil)
  table.insert(parts, hunk and vim.iter({ hunk.added, hunk.removed }):flatten():find(function(line)
    return line:find("%S") ~= nil
  end))
  return format.clip(table.concat(parts, " "), 200)
end

local function is_current()
  return vim.fn.getqflist({ id = 0 }).id == list_id
end

---@param item prime.Pending
---@return vim.quickfix.entry
local function entry_of(item)
  local path = vim.uri_to_fname(item.file.uri)
  return { filename = path, lnum = item.line, text = M.describe(item), user_data = item.id }
end

---@param entries vim.quickfix.entry[]
---@return table<string, integer> positions By the id of each change.
local function positions_in(entries)
  local positions = {}
  for index, entry in ipairs(entries) do
    positions[entry.user_data] = index
  end
  return positions
end

---Where the old list's entry is now. If it has gone, the place after the last before it that stays.
---@param old vim.quickfix.entry[]
---@param index integer
---@param positions table<string, integer>
---@return integer
local function follow(old, index, positions)
  for earlier = math.min(index, #old), 1, -1 do
    local position = positions[old[earlier].user_data]
    if position then
      return earlier == index and position or position + 1
    end
  end
  return 1
end

---Bring the list up to date, with its current entry and its window's cursor on the same changes.
---
---`:cnext` and `:cprev` step from the current entry, so if that has been reviewed, a neighbour in
---its place would be skipped. With `hold_place`, an entry that is not valid stands there instead:
---both commands pass over it, and a jump to it reaches the next change.
---@param hold_place boolean
local function update(hold_place)
  local list = list_id and vim.fn.getqflist({ id = list_id, idx = 0, winid = 0, items = 0 })
  if not list or list.id == 0 then
    return
  end
  local entries = vim.tbl_map(entry_of, hunks.pending)
  local positions, current = positions_in(entries), list.items[list.idx]
  local index = follow(list.items, list.idx, positions)
  local row = list.winid ~= 0
    and is_current()
    and follow(list.items, vim.api.nvim_win_get_cursor(list.winid)[1], positions)
  row = row and math.max(math.min(row, #entries), 1)
  if hold_place and current and #entries > 0 and not positions[current.user_data] then
    local mark = { module = "(reviewed)", text = "", valid = 0, user_data = current.user_data }
    table.insert(entries, index, vim.tbl_extend("keep", mark, entries[math.min(index, #entries)]))
    row = row and (row >= index and row + 1 or row)
  end
  index = math.max(math.min(index, #entries), 1)
  vim.fn.setqflist({}, "r", { id = list_id, items = entries, idx = index })
  if row then
    vim.api.nvim_win_set_cursor(list.winid, { row, 0 })
  end
end

function M.open()
  if not is_current() then
    vim.fn.setqflist({}, " ", { title = "Prime changes" })
    list_id = vim.fn.getqflist({ id = 0 }).id
  end
  update(false)
  require("prime.ui.panel").focus_code()
  vim.cmd("botright copen " .. math.min(math.max(#hunks.pending, 3), 10))
end

---The changes on these lines of the quickfix window, or nil in any other window.
---@param first integer
---@param last integer
---@return prime.Pending[]?
function M.within(first, last)
  if vim.fn.win_gettype() ~= "quickfix" or not is_current() then
    return nil
  end
  local ids = {}
  for _, entry in ipairs(vim.list_slice(vim.fn.getqflist(), first, last)) do
    ids[entry.user_data] = true
  end
  return vim.tbl_filter(function(item)
    return ids[item.id]
  end, hunks.pending)
end

events.on("hunks", function()
  update(true)
end)

return M

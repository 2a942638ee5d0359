---The work of the workspace's agents that the user has neither kept nor undone.
local async = require("prime.async")
local buffers = require("prime.editor.buffers")
local events = require("prime.events")
local server = require("prime.server")
local session = require("prime.session")

---@class prime.Pending A hunk, or a whole file that has none, or a folder of many files.
---@field id string
---@field file prime.PendingFile
---@field hunk? prime.Hunk
---@field line integer From 1, when the server was last asked.

local M = {
  ---By file and line.
  pending = {}, ---@type prime.Pending[]
  ---The names of the sessions that they belong to, by id, unless that is only the current one.
  names = {}, ---@type table<string, string>
  ---Where the next page starts, if there is one.
  next = nil, ---@type { uri?: string, after: string }?
  ---Whether the lines around each hunk are on show.
  wants_context = function()
    return vim.fn.bufloaded("prime://changes") == 1
  end,
}

local files = {} ---@type prime.PendingFile[]

---The folders and pages that the user has opened.
local opened = {} ---@type { uri?: string, after?: string }[]

---The files to ask about again, or nil for all.
local stale ---@type table<string, true>?

---For each row, the `changedtick` of every buffer when it was asked for.
local ticks = setmetatable({}, { __mode = "k" }) ---@type table<prime.PendingFile, integer[]>

local update_soon ---@type fun()

---Whether the row's lines are those of the buffer as it is now.
---@param file prime.PendingFile
---@param buf integer
---@return boolean
function M.is_current(file, buf)
  return ticks[file][buf] == vim.api.nvim_buf_get_changedtick(buf)
end

---@param more? table
---@return table parameters For a command about all that is listed.
function M.scope(more)
  local agent = session.agent()
  local scope = { sessionId = agent and agent.rootId or vim.NIL, workspace = true }
  return vim.tbl_extend("force", scope, more or {})
end

local function publish()
  local found = {}
  for _, file in ipairs(files) do
    if #file.hunks == 0 then
      table.insert(found, { id = file.sessionId .. file.uri, file = file, line = 1 })
    end
    for _, hunk in ipairs(file.hunks) do
      table.insert(found, { id = hunk.id, file = file, hunk = hunk, line = hunk.line + 1 })
    end
  end
  table.sort(found, function(a, b)
    if a.file.uri ~= b.file.uri then
      return a.file.uri < b.file.uri
    end
    return a.line < b.line or a.line == b.line and a.id < b.id
  end)
  M.pending = found
  events.emit("hunks")
end

---Ask for some rows, and put them in place of those that they stand for.
---@async
---@param held prime.PendingFile[]
---@param place { uri?: string, after?: string }
---@return prime.PendingFile[]
---@return { sessions: prime.PendingSession[], next?: string }
local function with_page(held, place)
  local params = M.scope(place)
  params.context = M.wants_context()
  local asked_at = {}
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    asked_at[buf] = vim.api.nvim_buf_get_changedtick(buf)
  end
  local page, new = server.call("prime.changes.pending", params), {}
  local buffer_of = buffers.finder()
  for _, file in ipairs(page.files) do
    new[file.uri], ticks[file] = true, asked_at
    local buf = #file.hunks > 0 and buffer_of(file.uri)
    if buf and stale and not M.is_current(file, buf) then
      stale[file.uri] = true
      update_soon()
    end
  end
  local rest = vim.tbl_filter(function(file)
    return not (new[file.uri] or file.uri == place.uri)
  end, held)
  return vim.list_extend(rest, page.files), page
end

local in_turn = async.lock()

---@async
local function update()
  local uris = stale
  stale = {}
  if uris then
    for uri in pairs(uris) do
      files = with_page(files, { uri = uri })
    end
    return next(uris) and publish()
  end
  local listed, top = with_page({}, {})
  M.next, M.names = top.next and { after = top.next }, {}
  for _, place in ipairs(opened) do
    local page
    listed, page = with_page(listed, place)
    M.next = page.next and { uri = place.uri, after = page.next }
  end
  for _, each in ipairs(top.sessions) do
    local is_alone = #top.sessions == 1 and each.sessionId == M.scope().sessionId
    M.names[each.sessionId] = not is_alone and each.name or nil
  end
  files, opened = listed, #top.sessions > 0 and opened or {}
  publish()
end

---@async
function M.refresh()
  local ok, problem = in_turn(async.try, function()
    stale = nil
    update()
  end)
  if not ok then
    async.fail(problem)
  end
end

---List a folder's files, or the next page, from now on.
---@async
---@param place { uri?: string, after?: string }
function M.open(place)
  table.insert(opened, place)
  M.refresh()
end

update_soon = async.coalesce(80, function()
  -- Nobody asked, so a failure is not shown. The next review command will meet it.
  if server.client() then
    in_turn(async.try, update)
  end
end)

local function refresh_soon()
  stale = nil
  update_soon()
end

events.on("connected", refresh_soon)
events.on("session", refresh_soon)
events.on("agent", function(agent)
  if (M.names[agent.sessionId] or agent.name) ~= agent.name then
    refresh_soon()
  end
end)
events.on("server", function(event)
  if event.type ~= "changed" or event.topic ~= "changes" then
    return
  elseif not (event.uris and stale) then
    return refresh_soon()
  end
  for _, uri in ipairs(event.uris) do
    stale[uri] = true
  end
  update_soon()
end)

return M

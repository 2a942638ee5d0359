---The Agents View: sessions and their subagents, as a live tree.
local List = require("prime.ui.list")
local agents = require("prime.agents")
local ask = require("prime.ui.ask")
local async = require("prime.async")
local chat = require("prime.chat")
local events = require("prime.events")
local format = require("prime.ui.format")
local interpreter = require("prime.editor.interpreter")
local notify = require("prime.ui.notify")
local server = require("prime.server")
local session = require("prime.session")

local M = {}

local list ---@type prime.List
local expanded = {} ---@type table<string, boolean>
local everywhere, with_archived = false, false

---Roots keep their order until they are listed again, so that no row moves under the user's key.
local rank, top = {}, 0 ---@type table<string, integer>, integer

---@param agent prime.AgentInfo
local function is_listed(agent)
  return with_archived or not agent.archived
end

---@return prime.AgentInfo[]
local function roots()
  local found = agents.filter(function(agent)
    local near = agents.is_here(agent) or session.visited[agent.sessionId]
    return not agent.parentId and is_listed(agent) and (everywhere or near)
  end)
  for index = #found, 1, -1 do
    if not rank[found[index].sessionId] then
      top = top + 1
      rank[found[index].sessionId] = top
    end
  end
  table.sort(found, function(a, b)
    return rank[a.sessionId] > rank[b.sessionId]
  end)
  return found
end

---@param agent prime.AgentInfo
---@param depth integer
---@return prime.Row
local function row_of(agent, depth)
  local id, details = agent.sessionId, {}
  local quiet = agent.phase == "idle" or agent.phase == "inactive"
  table.insert(details, quiet and format.age(agent.lastActivity) or format.clip(agent.label, 24))
  table.insert(details, (format.below(agent)))
  if agent.childCount > 0 and not expanded[id] then
    table.insert(details, format.count(agent.childCount, "subagent"))
  end
  table.insert(details, (format.spending(agent.treeUsage)))
  if everywhere and depth == 0 then
    table.insert(details, format.one_line(vim.fn.fnamemodify(agent.cwd, ":~")))
  end
  local arrow = agent.childCount == 0 and "  " or expanded[id] and "▾ " or "▸ "
  local lead = { ("  "):rep(depth) .. arrow, "PrimeMuted" }
  local chunks = format.fit({
    format.state_icon(agent),
    { format.one_line(agent.name), id == session.id and "PrimeTitle" or nil },
    { "  " .. table.concat(details, " · "), "PrimeMuted" },
  }, list:width() - 2 * depth - 2)
  return { id = id, value = id, chunks = vim.list_extend({ lead }, chunks) }
end

---@param select? string
local function draw(select)
  if not list:visible() then
    return
  end
  local rows = {}
  local function add(level, depth)
    for _, agent in ipairs(level) do
      table.insert(rows, row_of(agent, depth))
      if expanded[agent.sessionId] then
        add(vim.tbl_filter(is_listed, agents.children(agent.sessionId)), depth + 1)
      end
    end
  end
  add(roots(), 0)
  list:draw(rows, "No sessions here. n starts one, . shows all directories.", select)
end

---@async
---@param select? string
local function load(select)
  agents.list({ cwd = not everywhere and vim.fn.getcwd() or nil, archived = with_archived })
  for _, id in ipairs(vim.tbl_keys(expanded)) do
    local listed = async.try(agents.list, { parentId = id, archived = with_archived })
    expanded[id] = expanded[id] and listed or nil
  end
  rank = {}
  draw(select)
end

---@async
---@param id string
local function expand(id)
  expanded[id] = true
  agents.list({ parentId = id, archived = with_archived })
  draw()
end

---@param id string
local function collapse(id)
  local agent = assert(agents.get(id))
  local target = expanded[id] and agent.childCount > 0 and id or agent.parentId
  if target then
    expanded[target] = nil
    draw(target)
  end
end

---@async
---@param id string
local function message(id)
  local agent = assert(agents.get(id))
  local name = format.clip(agent.name, 24)
  local text = ask.text(("To %s: "):format(name))
  if not text then
    return
  end
  local params = { sessionId = id, text = text, python = interpreter.chosen(agent.cwd) }
  local sent, result = async.try(server.call, "prime.chat", params)
  if not sent then
    chat.show()
    require("prime.chat.prompt").restore(text)
    async.fail(result)
  end
  if id ~= session.id then
    server.call("prime.detach", { sessionId = id })
  end
  notify.brief(result.reply or ("Sent to %s."):format(name))
end

---@async
---@param id string
local function rename(id)
  local name = ask.text("Name: ", format.one_line(assert(agents.get(id)).name))
  if name then
    server.call("prime.rename", { sessionId = id, name = name })
  end
end

---@param command string
---@param more? fun(agent: prime.AgentInfo): table
local function order(command, more)
  ---@async
  return function(id)
    local params = more and more(assert(agents.get(id))) or {}
    local reply = server.call(command, vim.tbl_extend("error", params, { sessionId = id })).reply
    if reply then
      notify.brief(reply)
    end
  end
end

list = List.new({
  name = "agents",
  title = "Agents",
  hint = "Enter open · Space message",
  actions = {
    { keys = { "<CR>" }, desc = "Go into its chat", row = chat.enter },
    { keys = { "<Space>" }, desc = "Send it a message from here", row = message },
    { keys = { "<Right>", "l" }, desc = "Show its subagents", row = expand },
    { keys = { "<Left>", "h" }, desc = "Hide them, or go to its parent", row = collapse },
    { keys = { "s" }, desc = "Stop it and its subagents", row = order("prime.stop") },
    { keys = { "r" }, desc = "Rename it", row = rename },
    { keys = { "c" }, desc = "Compact its conversation", row = order("prime.compact") },
    {
      keys = { "a" },
      desc = "Archive it, or bring it back",
      row = order("prime.archive", function(agent)
        return { archived = not agent.archived }
      end),
    },
    { keys = { "n" }, desc = "Start a new session", run = chat.new },
    {
      keys = { "A" },
      desc = "Show or hide archived sessions",
      run = function()
        with_archived = not with_archived
        load()
      end,
    },
    {
      keys = { "." },
      desc = "Show this directory, or all",
      run = function()
        everywhere = not everywhere
        load()
      end,
    },
  },
})

---Open it at the current agent.
---@async
function M.open()
  local current = session.agent()
  for _, agent in ipairs(current and agents.lineage(current) or {}) do
    expanded[agent.sessionId] = true
  end
  list:open()
  rank = {}
  if current then
    draw(session.id)
  end
  load()
end

events.on("agent", async.coalesce(100, draw))
events.on("connected", function(again)
  if again and list:visible() then
    async.run(load)
  end
end)

return M

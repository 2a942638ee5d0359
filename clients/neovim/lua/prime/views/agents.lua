---The Agents View: sessions and their subagents, as a live tree.
local List = require("prime.ui.list")
local agents = require("prime.agents")
local ask = require("prime.ui.ask")
local async = require("prime.async")
local chat = require("prime.chat")
local events = require("prime.events")
local format = require("prime.ui.format")
local notify = require("prime.ui.notify")
local pickers = require("prime.views.pickers")
local server = require("prime.server")
local session = require("prime.session")

local M = {}

---What a name keeps of its row. A state that needs more goes on the lines below.
local SHORTEST_NAME = 16

local list ---@type prime.List
local expanded = {} ---@type table<string, boolean>
local everywhere, with_archived = false, false
local limit, more = agents.PAGE, 0
local load ---@type async fun(select?: string)

---Roots keep their order until they are listed again, so that no row moves under the user's key.
local rank, top = {}, 0 ---@type table<string, integer>, integer

---@param agent prime.AgentInfo
local function is_listed(agent)
  return with_archived or agents.is_listed(agent)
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

---@param parts string[]
---@param width integer
---@return string[] lines With as many parts in each as fit.
local function flow(parts, width)
  local lines = {}
  for _, part in ipairs(parts) do
    local longer = lines[#lines] and lines[#lines] .. " · " .. part
    local fits = longer and vim.api.nvim_strwidth(longer) <= width
    lines[#lines + (fits and 0 or 1)] = fits and longer or format.clip(part, width)
  end
  return lines
end

---@param agent prime.AgentInfo
---@param depth integer
---@return prime.Row
local function row_of(agent, depth)
  local id, name = agent.sessionId, format.one_line(agent.name)
  local count = agent.childCount + agent.archivedChildCount
  local arrow = count == 0 and "  " or expanded[id] and "▾ " or "▸ "
  local lead = { ("  "):rep(depth) .. arrow, "PrimeMuted" }
  local room = math.max(list:width() - 2 * depth - 4, SHORTEST_NAME)

  local quiet = agent.phase == "idle" or agent.phase == "inactive"
  local state = { quiet and format.age(agent.lastActivity) or format.one_line(agent.label) }
  vim.list_extend(state, agent.badges)
  if everywhere and depth == 0 then
    table.insert(state, format.one_line(vim.fn.fnamemodify(agent.origin or agent.cwd, ":~")))
  end
  local function spare(text)
    return room - 2 - vim.api.nvim_strwidth(text)
  end
  local details, below = table.concat(state, " · "), nil
  if spare(details) < math.min(vim.api.nvim_strwidth(name), SHORTEST_NAME) then
    details = ""
    below = vim.tbl_map(function(line)
      return { { ("  "):rep(depth + 2) .. line, "PrimeMuted" } }
    end, flow(state, room))
  end
  local extras = { count > 0 and not expanded[id] and format.count(count, "subagent") or nil }
  for _, extra in ipairs(vim.list_extend(extras, { format.spending(agent.treeUsage) })) do
    local longer = details == "" and extra or details .. " · " .. extra
    details = spare(longer) >= vim.api.nvim_strwidth(name) and longer or details
  end
  local title = { format.clip(name, spare(details)), id == session.id and "PrimeTitle" or nil }
  local chunks = { lead, format.state_icon(agent), title, { "  " .. details, "PrimeMuted" } }
  return { id = id, value = id, chunks = chunks, below = below }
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
        add(agents.children(agent.sessionId), depth + 1)
      end
    end
  end
  add(roots(), 0)
  if more > 0 then
    rows[#rows + 1] = List.more("↓ " .. format.count(more, "older session"), function()
      limit = 2 * limit
      load()
    end)
  end
  list:draw(rows, "No sessions here. n starts one, . shows all directories.", select)
end

---@async
---@param select? string
function load(select)
  local cwd = not everywhere and vim.fn.getcwd() or nil
  local _, left_out =
    agents.list({ cwd = cwd, byOrigin = true, archived = with_archived, limit = limit })
  more = left_out
  for _, id in ipairs(vim.tbl_keys(expanded)) do
    local listed = async.try(agents.list, { parentId = id, archived = true })
    expanded[id] = expanded[id] and listed or nil
  end
  rank = {}
  draw(select)
end

---@async
---@param id string
local function expand(id)
  expanded[id] = true
  agents.list({ parentId = id, archived = true })
  draw()
end

---@param id string
local function collapse(id)
  local agent = assert(agents.get(id))
  local target = expanded[id] and #agents.children(id) > 0 and id or agent.parentId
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
  if text then
    chat.send(text, { to = id })
    if not text:find("^/") then
      notify.brief(("Sent to %s."):format(name))
    end
  end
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
---@param extra? fun(agent: prime.AgentInfo): table
local function order(command, extra)
  ---@async
  return function(id)
    local params = extra and extra(assert(agents.get(id))) or {}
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
    { keys = { "<C-c>" }, desc = "Interrupt them, and leave their jobs", row = chat.abort },
    { keys = { "x" }, desc = "End its goal, a heartbeat or a job", row = pickers.standing },
    chat.waiting_key(),
    { keys = { "r" }, desc = "Rename it", row = rename },
    { keys = { "c" }, desc = "Compact its conversation", row = order("prime.compact") },
    {
      keys = { "a" },
      desc = "Archive it, or bring it back",
      row = order("prime.archive", function(agent)
        return { archived = not agent.archived }
      end),
    },
    {
      keys = { "D" },
      desc = "Delete it and all that was stored for it",
      row = function(id)
        chat.present(server.call("prime.delete", { sessionId = id, ask = true }), id)
      end,
    },
    {
      keys = { "f" },
      desc = "Search the text of all sessions",
      run = function()
        require("prime.views").open("search")
      end,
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
  else
    vim.api.nvim_win_set_cursor(0, { 1, 0 })
  end
  load()
end

local draw_soon = async.coalesce(100, draw)

events.on("agent", draw_soon)
events.on("removed", function(id)
  expanded[id] = nil
  draw()
end)
vim.api.nvim_create_autocmd("WinResized", {
  group = vim.api.nvim_create_augroup("prime.agents", {}),
  callback = draw_soon,
})
events.on("connected", function(again)
  if again and list:visible() then
    async.run(load)
  end
end)
events.on("server", function(event)
  -- Its rows may include old ones that were not listed, and it does not say how many it left out.
  if event.type == "reset" and event.agents and list:visible() then
    async.run(async.try, load)
  end
end)

return M

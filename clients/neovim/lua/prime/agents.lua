---The latest description of every agent that the server has mentioned.
local events = require("prime.events")
local server = require("prime.server")

local M = {}

local known = {} ---@type table<string, prime.AgentInfo>
local children = {} ---@type table<string, string[]>

local clock = 0
local heard_at = {} ---@type table<string, integer>

---@param agent prime.AgentInfo
local function put(agent)
  local before = known[agent.sessionId]
  known[agent.sessionId] = agent
  if agent.parentId and not before then
    children[agent.parentId] = children[agent.parentId] or {}
    table.insert(children[agent.parentId], agent.sessionId)
  end
  events.emit("agent", agent, before)
end

---Call before a request, and give the result the agents in the answer. An event that overtakes
---the answer is at least as new, so it stands.
---@return fun(agents: prime.AgentInfo[])
function M.expect()
  local asked_at = clock
  return function(agents)
    for _, agent in ipairs(agents) do
      if (heard_at[agent.sessionId] or 0) <= asked_at then
        put(agent)
      end
    end
  end
end

---List one level, which also subscribes to events on every agent.
---@async
---@param filter { parentId?: string, cwd?: string, archived?: boolean }
---@return prime.AgentInfo[]
function M.list(filter)
  local learn = M.expect()
  local agents = server.call("prime.agents", filter).agents
  learn(agents)
  return agents
end

---@param id? string
---@return prime.AgentInfo?
function M.get(id)
  return known[id]
end

---@param id? string
---@return prime.AgentInfo[]
function M.children(id)
  return vim.tbl_map(M.get, children[id] or {})
end

---@param agent prime.AgentInfo
---@return prime.AgentInfo[] lineage From its root down to itself, as far as they are known.
function M.lineage(agent)
  local parent = known[agent.parentId]
  return vim.list_extend(parent and M.lineage(parent) or {}, { agent })
end

---Whether it or a descendant is at work.
---@param agent? prime.AgentInfo
---@return boolean
function M.is_busy(agent)
  return agent ~= nil and (agent.state == "running" or agent.waiting)
end

---@param matches fun(agent: prime.AgentInfo): any
---@return prime.AgentInfo[] agents The most recently active first.
function M.filter(matches)
  local found = vim.tbl_filter(matches, vim.tbl_values(known))
  table.sort(found, function(a, b)
    return a.lastActivity .. a.sessionId > b.lastActivity .. b.sessionId
  end)
  return found
end

events.on("server", function(event)
  if event.type == "agent" then
    clock = clock + 1
    heard_at[event.agent.sessionId] = clock
    put(event.agent)
  end
end)

return M

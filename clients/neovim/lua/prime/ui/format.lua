---Values as short text.
local M = {}

---@alias prime.Chunk [string, string?] Text and its highlight group.

---@param text string
---@return string
function M.one_line(text)
  return vim.trim((text:gsub("[%s%c]+", " ")))
end

---One line of at most `width` cells.
---@param text string
---@param width integer
---@return string
function M.clip(text, width)
  -- No character takes more than four bytes, so the rest of a long text cannot show.
  text = M.one_line(#text > 8 * width and text:sub(1, 8 * width) .. "…" or text)
  if vim.api.nvim_strwidth(text) <= width then
    return text
  end
  text = vim.fn.strcharpart(text, 0, width)
  while text ~= "" and vim.api.nvim_strwidth(text) >= width do
    text = vim.fn.slice(text, 0, -1)
  end
  return text .. "…"
end

---Shorten the second chunk, a title, so that the details after it stay in view.
---@param chunks prime.Chunk[]
---@param width integer
---@return prime.Chunk[]
function M.fit(chunks, width)
  if not chunks[3] then
    return chunks
  end
  local room = width - vim.api.nvim_strwidth(chunks[1][1] .. chunks[3][1])
  local title = M.clip(chunks[2][1], math.max(room, math.floor(width / 2)))
  return { chunks[1], { title, chunks[2][2] }, chunks[3] }
end

---@param text string
---@return string[]
function M.lines(text)
  -- A reply is split again at every frame, and LuaJIT compiles plain searches but not patterns.
  local lines, start = {}, 1
  while start <= #text do
    local stop = text:find("\n", start, true) or #text + 1
    lines[#lines + 1] = text:sub(start, stop - (text:byte(stop - 1) == 13 and 2 or 1))
    start = stop + 1
  end
  while lines[#lines] == "" do
    lines[#lines] = nil
  end
  return lines
end

local KEY_NAMES = { ["<CR>"] = "Enter", ["<Left>"] = "←" }

---@param key string In the notation of mappings.
---@return string
function M.key(key)
  return KEY_NAMES[key] or (key:gsub("^<C%-(.)>$", "Ctrl-%1"))
end

---'statusline' and 'winbar' would run an expression found in a name.
---@param text string
---@return string
function M.escape_status(text)
  return (text:gsub("%c", " "):gsub("%%", "%%%%"))
end

---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param milliseconds integer
---@return string
function M.duration(milliseconds)
  local seconds = milliseconds / 1000
  if seconds < 60 then
    return ("%.1fs"):format(seconds)
  end
  return ("%dm %02ds"):format(seconds / 60, seconds % 60)
end

---@param timestamp string UTC, in ISO 8601.
---@return string
function M.age(timestamp)
  -- Both times are misread as local, so the error cancels.
  local function parse(time)
    return vim.fn.strptime("%Y-%m-%dT%H:%M:%S", time:sub(1, 19))
  end
  local minutes = (parse(os.date("!%Y-%m-%dT%H:%M:%S")) - parse(timestamp)) / 60
  if minutes < 1 then
    return "now"
  elseif minutes < 60 then
    return ("%dm ago"):format(minutes)
  elseif minutes < 24 * 60 then
    return ("%dh ago"):format(minutes / 60)
  end
  return ("%dd ago"):format(minutes / (24 * 60))
end

---The cost, or the tokens where the price is unknown. Nil before anything is used.
---@param usage prime.Totals
---@return string?
function M.spending(usage)
  if usage.tokens == 0 then
    return nil
  elseif usage.cost then
    return (usage.cost > 0 and usage.cost < 0.1 and "$%.3f" or "$%.2f"):format(usage.cost)
  elseif usage.tokens < 1000 then
    return M.count(usage.tokens, "token")
  end
  return ("%.1fk tokens"):format(usage.tokens / 1000)
end

---@param path string
---@return string
function M.path(path)
  return vim.fn.fnamemodify(path, ":~:.")
end

---What its descendants do. Nil when they all rest.
---@param agent prime.AgentInfo
---@return string?
function M.below(agent)
  local asking = agent.needsUser - (agent.approval and 1 or 0)
  if asking > 0 then
    return ("%d %s approval"):format(asking, asking == 1 and "needs" or "need")
  end
  return agent.runningBelow > 0 and agent.runningBelow .. " running" or nil
end

---@type table<string, prime.Chunk>
local ICONS = {
  needs_approval = { "? ", "PrimeWarning" },
  running = { "● ", "PrimeRunning" },
  waiting = { "◐ ", "PrimeRunning" },
  failed = { "✗ ", "PrimeError" },
  limit = { "✗ ", "PrimeError" },
  idle = { "○ ", "PrimeOk" },
}

---@param agent prime.AgentInfo
---@return prime.Chunk
function M.state_icon(agent)
  return ICONS[agent.needsUser > 0 and "needs_approval" or agent.phase] or { "○ ", "PrimeMuted" }
end

return M

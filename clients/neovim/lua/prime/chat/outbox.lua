---Prompts that the daemon has not acknowledged. Each is also a file, which outlasts Neovim.
local M = {}

---@class prime.Outgoing
---@field id string The `messageId`, by which a prompt that is sent twice is delivered once.
---@field text string
---@field attached? prime.PromptContext
---@field sessionId? string
---@field cwd string Neovim's.

---@type prime.Outgoing[]
M.pending = {}

local folder = vim.fs.joinpath(vim.fn.stdpath("state") --[[@as string]], "prime", "outbox")

---The name says which Neovim owns it.
---@param id string
local function file_of(id)
  return ("%s/%d-%s.json"):format(folder, vim.uv.os_getpid(), id)
end

---@return string
function M.new_id()
  return vim.text.hexencode(assert(vim.uv.random(12))):lower()
end

---Write it down, or write it again. Without a place for the file it is still sent.
---@param message prime.Outgoing
function M.keep(message)
  pcall(vim.fn.mkdir, folder, "p", tonumber("700", 8))
  local file = vim.uv.fs_open(file_of(message.id), "w", tonumber("600", 8))
  if file then
    vim.uv.fs_write(file, vim.json.encode(message))
    vim.uv.fs_close(file)
  end
end

---@param message prime.Outgoing
function M.forget(message)
  os.remove(file_of(message.id))
end

---A signal also reaches one that has crashed and is not yet reaped, or a later process with its id.
---@param pid integer
---@return boolean
local function is_neovim(pid)
  local own = vim.uv.fs_readlink("/proc/self/exe")
  if not own then
    return vim.uv.kill(pid, 0) ~= nil
  end
  local function name(program)
    return vim.fs.basename(program):match("%S*") -- After an upgrade it ends in " (deleted)".
  end
  local program = vim.uv.fs_readlink(("/proc/%d/exe"):format(pid))
  return program ~= nil and name(program) == name(own)
end

---Take over what a Neovim that has ended left unacknowledged in this directory.
---@return prime.Outgoing[] messages The oldest first.
function M.adopt()
  local found, times = {}, {}
  for name in vim.fs.dir(folder) do
    local path, owner = vim.fs.joinpath(folder, name), tonumber(name:match("^(%d+)%-"))
    local stat = owner and not is_neovim(owner) and vim.uv.fs_stat(path)
    local is_whole, message = pcall(function()
      return stat and vim.json.decode(table.concat(vim.fn.readfile(path)))
    end)
    local is_ours = is_whole and message and message.cwd == vim.fn.getcwd()
    if is_ours and vim.uv.fs_rename(path, file_of(message.id)) then
      times[message] = stat.mtime.sec + stat.mtime.nsec / 1e9
      table.insert(found, message)
    end
  end
  table.sort(found, function(a, b)
    return times[a] < times[b]
  end)
  return found
end

return M

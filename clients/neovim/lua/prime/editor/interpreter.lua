---The Python interpreter that the user has chosen for a language server, such as pyright.
local M = {}

---@param path string
---@return string
local function real(path)
  return (vim.uv.fs_realpath(path) or path):gsub("/$", "") .. "/"
end

---@param client vim.lsp.Client
---@return string[]
local function roots(client)
  local found = { client.root_dir }
  for _, folder in ipairs(client.workspace_folders or {}) do
    table.insert(found, vim.uri_to_fname(folder.uri))
  end
  return found
end

---Some plugins replace `settings`, and others `config.settings`.
---@param client vim.lsp.Client
---@return string?
local function setting(client)
  for _, settings in ipairs({ client.settings or {}, client.config.settings }) do
    local python = settings.python
    if type(python) == "table" and type(python.pythonPath) == "string" then
      return python.pythonPath
    end
  end
end

---Links are kept, since an environment's interpreter is a link to the system's.
---@param path string
---@param root string
---@return string?
local function absolute(path, root)
  path = vim.fs.normalize(path, { expand_env = false })
  -- A bare name, such as "python", leaves the choice to the PATH.
  if path:find("/") and not path:find("%c") then
    return path:find("^/") and path or vim.fs.joinpath(root, path)
  end
end

---That of the running client with the nearest root that holds the folder.
---@param folder string
---@return string? path Empty if that client has none. Nil without such a client, so that the
---session keeps its interpreter while no Python file is open.
function M.chosen(folder)
  local best, depth = nil, -1
  for _, client in ipairs(vim.lsp.get_clients()) do
    local path = setting(client)
    for _, root in ipairs((path or client.name:find("pyright")) and roots(client) or {}) do
      local chosen = path and absolute(path, root)
      local rank = chosen and #real(root) or 0
      if vim.startswith(real(folder), real(root)) and rank > depth then
        best, depth = chosen or "", rank
      end
    end
  end
  return best
end

return M

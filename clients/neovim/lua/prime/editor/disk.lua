---Keep a buffer and its file in step, without a prompt. Each function returns why it could not.
local buffers = require("prime.editor.buffers")
local patch = require("prime.editor.patch")

local M = {}

local FORMAT_OPTIONS = { "fileformat", "fileencoding", "bomb", "endofline" }

---An edit is saved as it arrives, and the request to save it that follows has nothing to do.
local saved_ticks = {} ---@type table<integer, integer>

---@param buf integer
---@param command string
---@return string? reason
local function execute(buf, command)
  return vim.api.nvim_buf_call(buf, function()
    local ok, problem = pcall(vim.api.nvim_command, "silent keepalt lockmarks " .. command)
    return not ok and (problem:match("E%d+:.*") or problem) or nil
  end)
end

---Accept the file as it now is on disk, so that the next save does not warn. Neovim records a
---file's time only on reading or writing it, and trusts a BufWriteCmd to have written it.
---@param buf integer
---@return string? reason
function M.rebase(buf)
  local modified, readonly = vim.bo[buf].modified, vim.bo[buf].readonly
  local pretence = vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function()
      vim.bo[buf].modified = false
    end,
  })
  local reason = execute(buf, "write!")
  vim.api.nvim_del_autocmd(pretence)
  vim.bo[buf].modified, vim.bo[buf].readonly = modified, readonly
  return reason
end

---Some language servers check a file only when it is saved, and autocommands did not tell them.
---@param buf integer
local function tell_other_servers(buf)
  for _, client in ipairs(buffers.other_clients({ bufnr = buf })) do
    local save = vim.tbl_get(client.server_capabilities, "textDocumentSync", "save")
    if save then
      client:notify("textDocument/didSave", {
        textDocument = { uri = vim.uri_from_bufnr(buf) },
        text = type(save) == "table" and save.includeText and buffers.text(buf) or nil,
      })
    end
  end
end

---Write exactly the buffer's text: no formatter runs, and no final newline is added.
---@param buf integer
---@return string? reason
function M.save(buf)
  if vim.bo[buf].readonly then
    return "The buffer is read-only in Neovim."
  end
  if saved_ticks[buf] == vim.api.nvim_buf_get_changedtick(buf) and not vim.bo[buf].modified then
    saved_ticks[buf] = nil
    return nil
  end
  local fixendofline = vim.bo[buf].fixendofline
  vim.bo[buf].fixendofline = false
  local reason = M.rebase(buf) or execute(buf, "noautocmd write ++p")
  vim.bo[buf].fixendofline = fixendofline
  if not reason then
    saved_ticks[buf] = vim.api.nvim_buf_get_changedtick(buf)
    tell_other_servers(buf)
  end
  return reason
end

---@param buf integer
---@param scratch integer Holds the file.
local function copy_from(scratch, buf)
  local modifiable, readonly = vim.bo[buf].modifiable, vim.bo[buf].readonly
  vim.bo[buf].modifiable, vim.bo[buf].readonly = true, false
  for _, option in ipairs(FORMAT_OPTIONS) do
    vim.bo[buf][option] = vim.bo[scratch][option]
  end
  patch.lines(buf, vim.api.nvim_buf_get_lines(scratch, 1, -1, true))
  vim.bo[buf].modifiable, vim.bo[buf].readonly = modifiable, readonly
end

---Bring a clean buffer up to date. `:edit` would leave the cursor and marks on their old line
---numbers, so the file is read aside and only the difference is applied.
---@param buf integer
---@return string? reason
function M.reload(buf)
  if vim.bo[buf].modified then
    return "The buffer has unsaved text."
  end
  local path = vim.api.nvim_buf_get_name(buf)
  if not vim.uv.fs_stat(path) then
    return nil
  end
  local scratch = vim.api.nvim_create_buf(false, true)
  local reason = execute(scratch, "noautocmd read ++edit " .. vim.fn.fnameescape(path))
  if not reason then
    copy_from(scratch, buf)
  end
  vim.api.nvim_buf_delete(scratch, { force = true })
  -- Re-basing it while it counts as modified makes an undo of the reload count as that too.
  reason = reason or M.rebase(buf)
  if not reason then
    vim.bo[buf].modified = false
  end
  return reason
end

return M

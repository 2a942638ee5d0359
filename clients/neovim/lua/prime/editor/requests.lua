---Everything that the server asks of the editor, by method.
local buffers = require("prime.editor.buffers")
local disk = require("prime.editor.disk")

---@param action fun(buf: integer): string?
local function on_buffer(action)
  return function(params)
    local buf = buffers.find(params.uri)
    if not buf then
      return { ok = false, reason = "The file is no longer open in Neovim." }
    end
    local reason = action(buf)
    return { ok = reason == nil, reason = reason }
  end
end

---@type table<string, fun(params: table, encoding: string): table>
return {
  ["workspace/applyEdit"] = require("prime.editor.edits").apply,
  ["prime/save"] = on_buffer(disk.save),
  ["prime/reload"] = on_buffer(disk.reload),
  ["prime/rebase"] = on_buffer(disk.rebase),
  ["prime/buffer"] = function(params)
    local buf = buffers.find(params.uri)
    if not buf then
      return { text = vim.NIL }
    end
    return {
      text = buffers.text(buf),
      version = vim.api.nvim_buf_get_changedtick(buf),
      dirty = vim.bo[buf].modified,
      encoding = vim.bo[buf].fileencoding ~= "" and vim.bo[buf].fileencoding or "utf-8",
    }
  end,
  ["prime/language"] = function(params)
    return require("prime.editor.language").answer(params)
  end,
}
